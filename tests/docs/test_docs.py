"""The docs list exactly the keys that pgo.toml takes, and their links lead somewhere."""

import re

import pytest
from markdown_it import MarkdownIt
from msgspec import inspect
from support.builds import ROOT

from pgo_tool.config.schema import Config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILLED_BY_THE_LOADER = {
    "path",
    "preset-memories",
    "preset-resizable",
    "imported",
    "held-out-profiles",
    "simulator.known-registers",
}


def table_type(kind):
    """The table that a value is, may be, or is a list of. None for a plain value."""
    if isinstance(kind, inspect.UnionType):
        return table_type(kind.types[0])
    if isinstance(kind, inspect.VarTupleType):
        return table_type(kind.item_type)
    return kind if isinstance(kind, inspect.StructType) else None


def schema_keys(table, prefix=""):
    """Each key's dotted name, such as memory.cache.ways, with its default."""
    for field in table.fields:
        name = prefix + field.encode_name
        if name in FILLED_BY_THE_LOADER:
            continue
        # The data cache has the keys of a memory's cache, which are listed there.
        if (inner := table_type(field.type)) and name != "target.data-cache":
            yield from schema_keys(inner, f"{name}.")
            if name == "workload.type":  # An entry is a text or a table.
                yield name, field.default
        else:
            yield name, field.default


def documented_keys():
    """The same from the reference, where a heading names a table and each row names keys of it."""
    table = None
    for line in (ROOT / "docs" / "configuration.md").read_text("utf-8").splitlines():
        if line.startswith("#"):
            table = re.fullmatch(r"#+ \[+([\w.-]+)\]+", line)
        elif table and line.startswith("| `"):
            keys, default = line.split("|")[1:3]
            for key in re.findall(r"`(.+?)`", keys):
                yield f"{table[1]}.{key}", default.strip()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if target := child.attrs.get("href") or child.attrs.get("src"):
                yield target


def anchors(page):
    """The anchors that GitHub makes of the headings."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_reference_lists_each_key_once_under_its_table():
    schema = schema_keys(inspect.type_info(Config))

    assert sorted(key for key, _ in documented_keys()) == sorted(key for key, _ in schema)


def test_the_reference_gives_the_schemas_defaults():
    documented = dict(documented_keys())

    for key, default in schema_keys(inspect.type_info(Config)):
        if isinstance(default, bool):
            assert documented[key] == f"`{str(default).lower()}`", key
        elif isinstance(default, int | float):
            assert documented[key].split(", ")[0] == f"{default:,}".removesuffix(".0"), key
        elif isinstance(default, str) and default:
            assert documented[key] == f'`"{default}"`', key


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.is_file(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme, *docs = PAGES

    assert {f"docs/{page.name}" for page in docs} <= set(links(readme))
