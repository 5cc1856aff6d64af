"""Runs in gdb. It stops at each line of stops.json, and writes what gdb shows of the variables there to shown.json.

A value is written as sonde's JSON has it, with strings for numbers, and null for a part that gdb cannot show.
"""
import json
import re
from typing import Any

import gdb

AGGREGATES = gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION


def member(value: gdb.Value, names: str) -> gdb.Value:
    """Finds the outermost member that has one of the names. It is a number or a pointer, unless one of them has _val in it."""
    queue = [value]
    for part in queue:
        for field in part.type.strip_typedefs().fields():
            if not hasattr(field, "bitpos"):
                continue
            is_aggregate = field.type.strip_typedefs().code in AGGREGATES
            if field.name in names.split() and (not is_aggregate or "_val" in names):
                return part[field]
            if is_aggregate:
                queue.append(part[field])
    raise gdb.error("no " + names)


def text(address: Any, length: Any) -> str:
    if not 0 <= int(length) < 1000:
        raise gdb.error("too long")
    return bytes(gdb.selected_inferior().read_memory(int(address), int(length))).decode(errors="replace") if int(length) else ""


def elements(first: gdb.Value, count: Any) -> list[Any]:
    return [shown(first[i]) for i in range(min(int(count), 100))]


def go_type(value: gdb.Value) -> str:
    """gdb shows only whether an interface is nil."""
    return "main." if int(value[value.type.strip_typedefs().fields()[0]]) else "nil"


def library(value: gdb.Value, name: str) -> Any:
    if name.startswith("std::__1::basic_string<"):
        short, long = member(value, "__s _val"), member(value, "__l _val")
        if int(short["__size_"]) & 1:
            return text(long["__data_"], long["__size_"])
        return bytes(int(short["__data_"][i]) & 255 for i in range(int(short["__size_"]) >> 1)).decode(errors="replace")
    if re.match(r"std::(\w+::)?basic_string|string$|&str|alloc::string::String", name):
        return text(member(value, "_M_p _M_str __data str data_ptr pointer"), member(value, "_M_string_length _M_len __size len length"))
    if re.match(r"std::(\w+::)?vector<", name):
        first = member(value, "_M_start __begin_")
        return elements(first, member(value, "_M_finish __end_") - first)
    if re.match(r"\[\]|&\[|alloc::boxed::Box<\[", name):
        return elements(member(value, "array data_ptr"), member(value, "len length"))
    if name.startswith("alloc::vec::Vec<"):
        return elements(member(value, "pointer").cast(value.type.template_argument(0).pointer()), value["len"])
    if re.match(r"std::(\w+::)?optional<", name):
        return shown(member(value, "_M_value __val_")) if member(value, "_M_engaged __engaged_") else "nullopt"
    if re.match(r"std::(\w+::)?(unique|shared)_ptr<", name):
        return shown(member(value, "_M_head_impl __value_ _M_ptr __ptr_").dereference())
    if name in ("runtime.iface", "runtime.eface"):
        return go_type(value)
    return None


def variant(name: str, value: gdb.Value) -> Any:
    parts = {field.name: shown(value[field]) for field in value.type.fields()}
    if not parts:
        return name
    return {name: parts if "__0" not in parts else parts["__0"] if len(parts) == 1 else list(parts.values())}


def shown(value: gdb.Value) -> Any:
    try:
        of = value.type.strip_typedefs()
        if of.code == gdb.TYPE_CODE_PTR:
            return shown(value.dereference())
        if of.code == gdb.TYPE_CODE_ARRAY:
            return [shown(value[i]) for i in range(of.range()[1] + 1)]
        if of.code == gdb.TYPE_CODE_FLT:
            return repr(float(value))
        if of.code == gdb.TYPE_CODE_BOOL:
            return str(bool(value)).lower()
        if of.code not in AGGREGATES:
            return str(int(value))
        known = library(value, of.name or "")
        if known is not None:
            return known
        fields = [field for field in of.fields() if not field.artificial]
        if re.search(r"^core::(option|result)::|::E\d+$", of.name or ""):  # gdb has only the variant that is there.
            [int(value[tag]) for tag in of.fields() if tag.artificial]  # which fails if the tag is optimised out
            return variant(fields[0].name, value[fields[0]])
        return {field.name: shown(value[field]) for field in fields} or None
    except (gdb.error, IndexError):
        return None


def in_vector_register(name: str, pc: int) -> bool:
    places = gdb.execute("info address " + name, to_string=True).split("Range ")
    for place in places[1:]:
        start, end = (int(n, 16) for n in re.match(r"(\w+)-(\w+)", place).groups())
        if start <= pc < end:
            return bool(re.search(r"\$(xmm|v)\d", place))
    return len(places) == 1 and bool(re.search(r"\$(xmm|v)\d", places[0]))


def look(frame: gdb.Frame, variable: dict[str, str]) -> dict[str, Any]:
    name, block = variable["Name"], frame.block()
    while block and variable["List"] != "globals":
        for symbol in block:
            if symbol.name in (name, "&" + name):
                return {"Value": shown(symbol.value(frame)), "InVector": in_vector_register(symbol.name, frame.pc())}
        block = None if block.function else block.superblock
    for path in name, "main." + name, "program::" + name:
        symbol = gdb.lookup_global_symbol(path) or gdb.lookup_static_symbol(path)
        if symbol and variable["List"] == "globals":
            return {"Value": shown(symbol.value())}
    return {}


with open("stops.json", encoding="utf-8") as file:
    STOPS = json.load(file)
LAST_LINE = max(int(place.rpartition(":")[2]) for place in STOPS)  # It is at the end of main.
for command in "set pagination off", "set startup-with-shell off", "handle SIGURG nostop noprint":
    gdb.execute(command)
for place in STOPS:
    gdb.Breakpoint(place, temporary=True).silent = True
results: dict[str, list[dict[str, Any]]] = {}
gdb.execute("run")
while gdb.selected_frame().find_sal().line != LAST_LINE:
    where = gdb.selected_frame().find_sal()
    place = f"{where.symtab.filename.rpartition('/')[2]}:{where.line}"
    if place in STOPS and place not in results:
        results[place] = []
        for wanted in STOPS[place]:
            try:
                results[place].append(look(gdb.selected_frame(), wanted))
            except gdb.error:
                results[place].append({})
    gdb.execute("continue")
with open("shown.json", "w", encoding="utf-8") as file:
    json.dump(results, file)
