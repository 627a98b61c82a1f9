// The table of functions. Only the rows on show are in the document, which keeps it quick.
(() => {
  const FIRST_ROWS = 25, MORE_ROWS = 200;
  const [table, filter, subset, count, more] =
    ["table", "filter", "subset", "count", "more"].map((id) => document.getElementById(id));
  const places = (f) => [...new Set([...f.copies, f.after].map((place) => place.memory))]
    .sort((a, b) => fastMemories.has(b) - fastMemories.has(a));
  const hasMoved = (f) => f.copies.length > 0 || f.before.memory !== f.after.memory;
  const hasRun = (f) => f.after.instructions > 0;
  const subsets = {
    all: () => true,
    ran: hasRun,
    moved: hasMoved,
    stayed: (f) => hasRun(f) && !hasMoved(f),
    cold: (f) => !hasRun(f),
  };
  const columns = [
    {
      title: "Function",
      key: (f) => f.name.toLowerCase(),
      cell: (f) => [element("code", "", f.name), element("small", "", f.source.split("/").at(-1))],
    },
    {
      title: "Memory",
      key: (f) => places(f).join(" + "),
      cell: (f) => places(f).map((name, n) => n
        ? element("span", "hint", ` + ${name}`)
        : element("span", fastMemories.has(name) ? "fast" : "", name)),
    },
    { title: "Bytes", style: "n wide", key: (f) => f.size },
    { title: "Instructions", style: isSimulated ? "n wide" : "n", key: (f) => f.after.instructions },
  ];
  if (isSimulated) columns.push(
    { title: "Misses before", style: "n wide", key: (f) => f.before.misses },
    { title: "Misses after", style: "n wide", key: (f) => f.after.misses },
    { title: "Cycles saved", style: "n", key: (f) => f.before.cycles - f.after.cycles },
  );
  const reason = (f) => f.lines.find(([heading]) => heading === "Why")[1];
  const searched = (f) =>
    (f.searched ??= [f.name, f.symbol, f.source, ...places(f), reason(f)].join("\n").toLowerCase());
  let sorted, matching, shown, current, descending;

  function sortBy(column) {
    descending = column === current ? !descending : !column.cell;
    current?.header.removeAttribute("aria-sort");
    current = column;
    column.header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const sign = descending ? -1 : 1;
    sorted = functions
      .map((f) => [column.key(f), f])
      .sort(([a, f], [b, g]) => sign * ((a > b) - (a < b)) || g.after.instructions - f.after.instructions)
      .map(([, f]) => f);
    select();
  }

  function select() {
    const words = filter.value.toLowerCase().match(/\S+/g) ?? [], isWanted = subsets[subset.value];
    matching = sorted.filter((f) => isWanted(f) && words.every((word) => searched(f).includes(word)));
    count.textContent = `${grouped(matching.length)} of ${grouped(functions.length)}. Click a row for why.`;
    table.tBodies[0].replaceChildren();
    shown = 0;
    show(FIRST_ROWS);
  }

  function show(rows) {
    table.tBodies[0].append(...matching.slice(shown, shown + rows).map(row));
    shown += rows;
    more.hidden = shown >= matching.length;
  }

  function row(f) {
    const cells = columns.map(({ style, key, cell }) =>
      element("td", style, ...(cell ? cell(f) : [grouped(key(f))])));
    const made = element("tr", "", ...cells);
    let opened = null;
    made.tabIndex = 0;
    made.onkeydown = (event) => { if (event.key === "Enter") made.click(); };
    made.onclick = () => {
      opened?.remove();
      opened = opened ? null : element("tr", "", element("td", "", explanation(f)));
      if (!opened) return;
      opened.firstChild.colSpan = cells.filter((cell) => cell.offsetWidth).length;
      made.after(opened);
    };
    return made;
  }

  for (const column of columns) {
    column.header = element("th", column.style, element("button", "", column.title));
    column.header.onclick = () => sortBy(column);
    table.tHead.rows[0].append(column.header);
  }
  filter.oninput = subset.onchange = select;
  more.onclick = () => show(MORE_ROWS);
  sortBy(columns.at(-1));
})();
