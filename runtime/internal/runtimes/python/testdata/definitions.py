"""Prints, as JSON, the qualified names that this interpreter gives the definitions in some real files."""
import glob, json, os, sys


def within(code):
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            if not constant.co_name.startswith("<"):
                yield dict(Name=constant.co_name, FirstLine=constant.co_firstlineno, Want=constant.co_qualname)
            yield from within(constant)


def unusual():
    global escapes
    text = """
class InAString:
    def unusual(): pass
"""

    def escapes(quote="\"", bracket=")"): \
        pass

    @staticmethod  # a comment (
    # between decorators
    @(
staticmethod)
    async def decorated(): pass


paths = [os.path.abspath(__file__)] + glob.glob(os.path.dirname(os.__file__) + "/[a-f]*.py")
json.dump({path: list(within(compile(open(path, "rb").read(), path, "exec"))) for path in paths}, sys.stdout)
