"""Prints, as JSON, where this interpreter is and what it makes of some real line tables."""
import argparse, asyncio.base_events, base64, json, os, sys, sysconfig


def within(code):
    lines = [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    table = base64.b64encode(code.co_linetable).decode()
    yield dict(Name=code.co_name, Minor=sys.version_info.minor, FirstLine=code.co_firstlineno, Lines=table, Want=lines)
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from within(constant)


codes = [c for m in (argparse, asyncio.base_events) for c in within(m.__loader__.get_code(m.__name__))]
json.dump(dict(Program=os.path.realpath(sys.executable), Headers=sysconfig.get_path("include"), Codes=codes), sys.stdout)
