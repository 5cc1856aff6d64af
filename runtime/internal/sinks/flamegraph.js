"use strict";
// A map is a call tree in preorder: node i has the frame frames[i], lies at depths[i], and
// ends stacks that weigh selves[i]. Node 0 is the root. Both views are trees of boxes whose
// children are worked out when they are first wide enough to draw, so the cost follows the
// size of the window, not that of the profile.

const ROW = 18, MIN_WIDTH = 0.5, NARROW = "#999999";
const HUES = { native: 22, kernel: 205, interpreted: 115, other: null };
const element = id => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const canvas = element("canvas"), viewport = element("viewport");

let tree, root, zoomed, matches = null, drawn = [];

// A hidden frame's weight and callees go to its caller, where callees of one name merge.
function withoutKinds(map, hidden) {
  if (!hidden.length) return map;
  const newNode = frame => ({ frame, self: 0, children: new Map() }), path = [];
  map.frames.forEach((frame, i) => {
    let node = path[map.depths[i] - 1];
    if (!node) {
      node = newNode(frame);
    } else if (!hidden.includes(data.kinds[frame])) {
      if (!node.children.has(frame)) node.children.set(frame, newNode(frame));
      node = node.children.get(frame);
    }
    node.self += map.selves[i];
    path[map.depths[i]] = node;
  });
  const kept = { ...map, frames: [], depths: [], selves: [] };
  const laterNameFirst = (a, b) => (data.names[a.frame] < data.names[b.frame] ? 1 : -1);
  for (const pending = [[path[0], 0]]; pending.length;) {
    const [node, depth] = pending.pop();
    kept.frames.push(node.frame);
    kept.depths.push(depth);
    kept.selves.push(node.self);
    for (const child of [...node.children.values()].sort(laterNameFirst)) pending.push([child, depth + 1]);
  }
  return kept;
}

function indexTree({ frames, depths, selves, unit }) {
  const parents = new Int32Array(frames.length), sizes = new Int32Array(frames.length).fill(1);
  const totals = Float64Array.from(selves), path = [];
  depths.forEach((depth, i) => { parents[i] = depth ? path[depth - 1] : -1; path[depth] = i; });
  for (let i = frames.length - 1; i > 0; i--) {
    totals[parents[i]] += totals[i];
    sizes[parents[i]] += sizes[i];
  }
  return { frames, selves, unit, parents, sizes, totals, height: path.length };
}

class Box {
  constructor(parent, frame, total, findChildren) {
    Object.assign(this, { parent, frame, total, findChildren, depth: parent ? parent.depth + 1 : 0 });
  }
  get children() { return this.found ??= this.findChildren(this); }
}

function calleeBox(parent, node) {
  return new Box(parent, tree.frames[node], tree.totals[node], box => {
    const children = [];
    for (let i = node + 1; i < node + tree.sizes[node]; i += tree.sizes[i]) children.push(calleeBox(box, i));
    return children;
  });
}

// Each stack in an inverted box has a weight, and the node at which its callers go on.
function callerBox(parent, frame, nodes, weights) {
  return new Box(parent, frame, weights.reduce((a, b) => a + b, 0), box => {
    const groups = new Map();
    nodes.forEach((node, i) => {
      if (node <= 0) return;
      if (!groups.has(tree.frames[node])) groups.set(tree.frames[node], [[], []]);
      const [callers, shares] = groups.get(tree.frames[node]);
      callers.push(tree.parents[node]);
      shares.push(weights[i]);
    });
    return Array.from(groups, ([caller, group]) => callerBox(box, caller, ...group)).sort((a, b) => b.total - a.total);
  });
}

function invertedRoot() {
  const leaves = [];
  tree.selves.forEach((self, node) => { if (self > 0) leaves.push(node); });
  return callerBox(null, tree.frames[0], leaves, leaves.map(node => tree.selves[node]));
}

function colour(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) >>> 0;
  return HUES[kind] === null ? "#d8d8d4" : `hsl(${HUES[kind] + hash % 23} 78% ${64 + hash % 11}%)`;
}

function draw() {
  const width = viewport.clientWidth, height = viewport.clientHeight, ratio = devicePixelRatio;
  const sheetHeight = Math.max(height, tree.height * ROW);
  element("sheet").style.height = sheetHeight + "px";
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  Object.assign(canvas.style, { width: width + "px", height: height + "px" });
  const pen = canvas.getContext("2d"), inverted = element("inverted").checked, scrolled = viewport.scrollTop;
  pen.scale(ratio, ratio);
  pen.font = "12px ui-monospace, monospace";
  const letter = pen.measureText("m").width;
  drawn = [];

  const top = depth => (inverted ? depth * ROW : sheetHeight - (depth + 1) * ROW) - scrolled;
  const paint = (box, x, w) => {
    const y = top(box.depth);
    if (y <= -ROW || y >= height) return;
    const name = data.names[box.frame], room = Math.floor((w - 6) / letter);
    pen.fillStyle = matches?.[box.frame] ? "#e66ee6" : colour(data.kinds[box.frame], name);
    pen.fillRect(x, y, w > 3 ? w - 1 : w, ROW - 1);
    if (room >= 3) {
      pen.fillStyle = "#111";
      pen.fillText(name.length > room ? name.slice(0, room - 1) + "…" : name, x + 3, y + 13);
    }
    drawn.push({ box, x, y, w });
  };
  const scale = width / (zoomed.total || 1), pending = [[zoomed, 0]];
  while (pending.length) {
    let [box, x] = pending.pop();
    paint(box, x, box.total * scale);
    // Boxes too narrow to draw share a grey strip, or their weight would seem to be their parent's own.
    let narrowFrom = x;
    const endStrip = () => {
      if (x - narrowFrom < MIN_WIDTH) return;
      pen.fillStyle = NARROW;
      pen.fillRect(narrowFrom, top(box.depth + 1), x - narrowFrom, ROW - 1);
    };
    for (const child of box.children) {
      const w = child.total * scale;
      if (w >= MIN_WIDTH) {
        endStrip();
        pending.push([child, x]);
        narrowFrom = x + w;
      }
      x += w;
    }
    endStrip();
  }
  pen.globalAlpha = 0.5;
  for (let box = zoomed.parent; box; box = box.parent) paint(box, 0, width);
}

const share = weight => `${weight.toLocaleString("en")}${tree.unit && " " + tree.unit} (${(100 * weight / (root.total || 1)).toFixed(2)}%)`;
const describe = box => { element("details").textContent = `${data.names[box.frame]}: ${share(box.total)}`; };
const boxAt = ({ offsetX, offsetY }) =>
  drawn.find(({ x, y, w }) => offsetX >= x && offsetX < x + w && offsetY >= y && offsetY < y + ROW)?.box;

function zoom(box) {
  zoomed = box;
  describe(box);
  draw();
}

function search() {
  const text = element("search").value;
  let test = name => name.includes(text);
  try {
    const pattern = new RegExp(text);
    test = name => name.includes(text) || pattern.test(name);
  } catch {
    // Text such as "operator[" is no pattern, and is looked for as it stands.
  }
  matches = text ? data.names.map(test) : null;
  let weight = 0;
  for (let i = 1; matches && i < tree.frames.length;) {
    const hit = matches[tree.frames[i]];
    weight += hit ? tree.totals[i] : 0;
    i += hit ? tree.sizes[i] : 1;
  }
  element("matched").textContent = matches ? "Matched: " + share(weight) : "";
  draw();
}

function show() {
  const inverted = element("inverted").checked;
  const map = data.maps[element("map").selectedIndex];
  tree = indexTree(withoutKinds(map, ["kernel", "native"].filter(kind => !element(kind).checked)));
  element("about").textContent = map.about;
  zoomed = root = inverted ? invertedRoot() : calleeBox(null, 0);
  search();
  viewport.scrollTop = inverted ? 0 : viewport.scrollHeight;
  zoom(root);
}

for (const map of data.maps) element("map").add(new Option(data.names[map.frames[0]]));
for (const kind of ["kernel", "native", "interpreted"]) {
  const swatch = element("legend").appendChild(document.createElement("span"));
  swatch.textContent = kind;
  swatch.style.background = colour(kind, "");
}
for (const id of ["map", "inverted", "kernel", "native"]) element(id).onchange = show;
element("search").oninput = search;
element("reset").onclick = () => zoom(root);
canvas.onclick = event => zoom(boxAt(event) ?? zoomed);
canvas.onmousemove = event => describe(boxAt(event) ?? zoomed);
onkeydown = event => { if (event.key === "Escape") zoom(root); };
viewport.onscroll = onresize = draw;
show();
