const util = require("util"), zlib = require("zlib");

const orders = Array.from({length: 300}, (_, id) => ({id, items: [id % 7, id % 11], name: `order ${id}`}));
function serve() {
  const parsed = JSON.parse(JSON.stringify(orders)).sort((a, b) => a.name.localeCompare(b.name));
  zlib.gzipSync(util.inspect(parsed).replace(/\d+/g, n => n * 2));
  setImmediate(serve);
}
serve();
