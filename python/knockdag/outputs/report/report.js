// Users' text enters the page through textContent alone, and only one page of rows at a time.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 25;
const FEW_ROWS = 8;
const GUIDE_ROWS = 5;
const MOST_CHANGES = 8;
const LONGEST_CELL = 160;
const MOST_NEIGHBOURS = 25;
const collator = new Intl.Collator(undefined, { numeric: true });
const cellsOf = (table, name) => table.find((column) => column.name === name).cells;
const arcColumn = (name) => cellsOf(data.arcs, name);
const shortened = (name) => (name.length > 20 ? `${name.slice(0, 10)}…${name.slice(-9)}` : name);

function add(parent, tag, attributes = {}, text = "") {
  const svg = tag === "svg" || parent instanceof SVGElement;
  const element = svg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// A table that can be searched, sorted and paged. `actions` says, by column, what a click does.
function addTable(id, allColumns = [], pageRows = PAGE_ROWS, actions = {}) {
  const columns = allColumns.filter((column) => column.cells.some(Boolean));
  if (!columns.length) return;
  const section = document.getElementById(id);
  section.hidden = false;
  section.append(document.getElementById("table").content.cloneNode(true));
  const find = (selector) => section.querySelector(selector);
  const kind = (column) => (column.ranks ? { class: "number" } : {});
  const order = columns[0].cells.map((_, row) => row);
  const worded = columns.filter((column) => !column.ranks);
  const texts = order.map((row) => worded.map((c) => c.cells[row]).join("\n").toLowerCase());
  let rows = order;
  let start = 0;

  function show() {
    const shown = rows.slice(start, start + pageRows);
    find("tbody").replaceChildren();
    for (const row of shown) {
      const line = add(find("tbody"), "tr");
      for (const column of columns) {
        const action = actions[column.name];
        const text = column.cells[row];
        const cell = add(line, "td", kind(column));
        if (action) add(cell, "button", {}, text).onclick = () => action(row);
        else if (text.length <= LONGEST_CELL) cell.textContent = text;
        else add(add(cell, "details", {}, text), "summary", {}, `${text.slice(0, 40)}…`);
      }
    }
    const [first, last, total] = [start + 1, start + shown.length, rows.length].map((n) => n.toLocaleString("en"));
    find("output").textContent = rows.length ? `${first} to ${last} of ${total}` : "No row matches";
    find(".previous").disabled = start === 0;
    find(".next").disabled = start + pageRows >= rows.length;
  }

  // Rows in which every word fills a whole cell come first: G1 before G10.
  function search() {
    const words = find("input").value.toLowerCase().split(/\s+/).filter(Boolean);
    const hits = order.filter((row) => words.every((word) => texts[row].includes(word)));
    const exact = (row) => words.every((word) => `\n${texts[row]}\n`.includes(`\n${word}\n`));
    rows = hits.filter(exact).concat(hits.filter((row) => !exact(row)));
    start = 0;
    show();
  }

  function sort(column, heading) {
    const way = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of section.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", way > 0 ? "ascending" : "descending");
    const { ranks, cells } = column;
    order.sort((a, b) =>
      ranks
        ? (ranks[a] === null) - (ranks[b] === null) || way * (ranks[a] - ranks[b])
        : way * collator.compare(cells[a], cells[b]),
    );
    search();
  }

  for (const column of columns) {
    const heading = add(find("thead tr"), "th", kind(column));
    add(heading, "button", {}, column.name).onclick = () => sort(column, heading);
  }
  find("input").oninput = search;
  for (const [button, step] of [[".previous", -pageRows], [".next", pageRows]]) {
    find(button).onclick = () => {
      start += step;
      show();
    };
  }
  show();
}

function drawNode(svg, node, x, y, classes) {
  const name = data.nodes[node];
  const group = add(svg, "g", { class: classes });
  add(group, "title", {}, name);
  const box = add(group, "rect", { x: x - 80, y: y - 12, width: 160, height: 24, rx: 7 });
  if (data.targeted[node] && !group.matches(".focus")) box.style.cssText = `fill: ${data.targetFill}; stroke-width: 2`;
  add(group, "text", { x, y }, shortened(name));
  group.onclick = () => showNode(node);
}

function drawArc(svg, row, [x1, y1], [x2, y2], [labelX, labelY]) {
  const status = arcColumn("status")[row];
  const { colour, head } = data.signs[data.arrows[row][2]];
  const headed = status !== "undirected";
  const end = x2 - (headed ? (head === "tee" ? 3 : 9) : 0);
  const middle = (x1 + end) / 2;
  const group = add(svg, "g", { stroke: colour, "stroke-width": 1.5 });
  const line = add(group, "path", {
    d: `M${x1},${y1}h45C${middle},${y1} ${middle},${y2} ${end - 45},${y2}H${end}`,
    fill: "none",
    "stroke-dasharray": data.dashes[status].map((length) => 1.5 * length).join(" "),
  });
  const d = head === "tee" ? `M${end},${y2 - 5}v10h1v-10z` : `M${end},${y2 - 3.5}l8,3.5l-8,3.5z`;
  if (headed) add(group, "path", { d, fill: head === "empty" ? "white" : colour });
  const style = { fill: colour, stroke: "none", "font-size": 11, "text-anchor": "middle" };
  add(group, "text", { x: labelX, y: labelY - 6, ...style }, arcColumn("effect")[row]);
  makeClickable(line, row);
}

// A thin or dashed line is hard to hit, so a wide unseen copy takes the clicks.
function makeClickable(line, row) {
  const reach = add(line.parentNode, "path", { d: line.getAttribute("d"), class: "reach", "stroke-dasharray": "none" });
  add(reach, "title", {}, arcName(row));
  reach.onclick = () => showEvidence(row);
}

function arcName(row) {
  const [source, target] = data.arrows[row].map((node) => data.nodes[node]);
  return `${source} ${arcColumn("status")[row] === "undirected" ? "—" : "→"} ${target}`;
}

// The largest changes of an arc's target, with that by the arc's own source first.
function drawChanges(panel, source, target) {
  if (!data.effects?.length) return;
  const [sources, targets] = ["perturbed", "variable"].map((name) => cellsOf(data.effects, name));
  const all = [...targets.keys()].filter((row) => targets[row] === target);
  const rows = all.sort((a, b) => (sources[b] === source) - (sources[a] === source)).slice(0, MOST_CHANGES);
  if (!rows.length) return;
  add(panel, "h4", {}, `Perturbations that changed ${target}, with 95% intervals`);
  const ends = [0, ...rows.flatMap((row) => data.intervals[row])];
  const [least, most] = [Math.min(...ends), Math.max(...ends)];
  const x = (value) => 150 + (200 * (value - least)) / (most - least || 1);
  const svg = add(panel, "svg", { viewBox: `0 0 410 ${20 * rows.length}`, role: "img" });
  add(svg, "path", { d: `M${x(0)},0v${20 * rows.length}`, stroke: "var(--muted)" });
  for (const [place, row] of rows.entries()) {
    const [low, high] = data.intervals[row];
    const own = sources[row] === source;
    const [y, colour] = [20 * place + 10, own ? "var(--accent)" : "var(--muted)"];
    add(svg, "text", { y, "font-weight": own ? "bold" : "normal" }, shortened(sources[row]));
    add(svg, "path", { d: `M${x(low)},${y}H${x(high)}`, stroke: colour, "stroke-width": 2 });
    add(svg, "circle", { cx: x((low + high) / 2), cy: y, r: 3.5, fill: colour });
    add(svg, "text", { x: 410, y, "text-anchor": "end" }, cellsOf(data.effects, "effect")[row]);
  }
}

function showEvidence(row) {
  const panel = document.querySelector("#evidence > div");
  const [source, target] = data.arrows[row].map((node) => data.nodes[node]);
  panel.replaceChildren();
  add(panel, "h3", {}, arcName(row));
  const facts = add(panel, "dl");
  for (const { name, cells } of data.arcs.slice(2).filter((column) => column.cells[row])) {
    add(facts, "dt", {}, name);
    add(facts, "dd", {}, cells[row]);
  }
  drawChanges(panel, source, target);
  for (const line of data.explanations[row] ?? []) add(panel, "p", {}, line);
  panel.parentNode.hidden = false;
}

// The node in the middle, its causes on the left and its effects on the right.
function showNode(node) {
  const statuses = arcColumn("status");
  const all = [...data.arrows.keys()];
  const undirected = (row) => statuses[row] === "undirected";
  const causes = all.filter((row) => data.arrows[row][1] === node && !undirected(row));
  const effects = all.filter((row) => data.arrows[row][0] === node);
  const loose = effects.filter(undirected).length;
  const longest = Math.max(causes.length, effects.length, 1);
  const height = 30 * Math.min(longest, MOST_NEIGHBOURS) + 10;
  const holder = document.getElementById("neighbours");
  holder.replaceChildren();
  const svg = add(holder, "svg", { viewBox: `0 0 860 ${height}`, role: "img" });
  for (const [side, rows] of [causes, effects].entries()) {
    const shown = rows.slice(0, MOST_NEIGHBOURS);
    for (const [place, row] of shown.entries()) {
      const offset = place - (shown.length - 1) / 2;
      const y = height / 2 + 30 * offset;
      const port = height / 2 + (18 * offset) / shown.length;
      if (side) drawArc(svg, row, [510, port], [698, y], [664, y]);
      else drawArc(svg, row, [162, y], [350, port], [188, y]);
      drawNode(svg, data.arrows[row][side], side ? 778 : 82, y, "node");
    }
  }
  drawNode(svg, node, 430, height / 2, "node focus");
  document.getElementById("node-count").textContent =
    `${data.nodes[node]}: ${causes.length} in, ${effects.length - loose} out` +
    (loose ? `, ${loose} undirected` : "") +
    (longest > MOST_NEIGHBOURS ? `; the ${MOST_NEIGHBOURS} strongest of each are drawn, and the table has all` : "");
}

function visit(node) {
  showNode(node);
  document.getElementById("node").scrollIntoView({ block: "start" });
}

const lowerNames = data.nodes.map((name) => name.toLowerCase());
document.getElementById("node").oninput = ({ target: { value } }) => {
  const typed = value.trim().toLowerCase();
  const matches = document.getElementById("matches");
  const close = data.nodes.filter((_, node) => lowerNames[node].includes(typed));
  matches.replaceChildren();
  for (const name of close.slice(0, 20)) add(matches, "option", { value: name });
  const node = data.nodes.includes(value) ? data.nodes.indexOf(value) : lowerNames.indexOf(typed);
  if (node >= 0) showNode(node);
  else if (!close.length) document.getElementById("node-count").textContent = "No node has this name";
};

document.getElementById("overview").onclick = ({ target }) => {
  const node = Number(target.closest('[id^="node-"], [id^="label-"]')?.id.split("-")[1]);
  if (node < data.nodes.length) visit(node);
};

const rowOfArc = new Map(data.arrows.map(([source, target], row) => [`${source}-${target}`, row]));
for (const part of document.querySelectorAll('#overview [id^="arc-"][id$="-0"]')) {
  const row = rowOfArc.get(part.id.slice("arc-".length, -"-0".length));
  if (row !== undefined) makeClickable(part.querySelector("path"), row);
}

const evidence = document.getElementById("evidence");
evidence.querySelector("button").onclick = () => (evidence.hidden = true);
document.onkeydown = ({ key }) => {
  if (key === "Escape") evidence.hidden = true;
};

addTable("guides", data.guides, GUIDE_ROWS);
addTable("programs", data.programs, FEW_ROWS);
addTable("effects", data.effects, FEW_ROWS);
document.querySelector("#effects .hint").textContent = data.effectsNote ?? "";
addTable("arcs", data.arcs, PAGE_ROWS, {
  source: (row) => visit(data.arrows[row][0]),
  target: (row) => visit(data.arrows[row][1]),
  status: showEvidence,
});
addTable("experiments", data.plan);
addTable("regimes", data.regimes, FEW_ROWS);

if (data.nodes.length) showNode(data.arrows[0]?.[0] ?? 0);
