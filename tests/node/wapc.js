// The SDK links waPC's imports into every wasm32 binary, and Node has none. The tests never call them.
module.exports = new Proxy({}, {
  get: (_, name) => () => {
    throw new Error(`the tests called waPC's ${String(name)}`);
  },
});
