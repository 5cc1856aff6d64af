import ast, difflib, inspect, json, textwrap

source = inspect.getsource(textwrap)
while True:
    dumped = ast.dump(ast.parse(source), indent=1).splitlines()[:200]
    json.loads(json.dumps(dumped, indent=1))
    list(difflib.unified_diff(dumped, sorted(dumped)))
    textwrap.fill(source)
