// The functions that the server calls. Each takes a string, and returns a string or nothing.
"use strict";

Object.defineProperty(globalThis, "__host", { value: {} });

(() => {
  const functions = new Map();

  // A body is one function, which may have no name, or several of which the first is called.
  function compile(source) {
    try {
      return new Function(`return (${source.trim().replace(/;+$/, "")}\n);`);
    } catch (error) {
      const code = source.replace(/\/\*[\s\S]*?\*\/|\/\/.*/g, "");
      const first = /\bfunction\s+([\w$]+)\s*\(/.exec(code);
      if (!first) throw error;
      return new Function(`${source}\nreturn ${first[1]};`);
    }
  }

  __host.load = (source) => {
    const loaded = compile(source)();
    if (typeof loaded !== "function") throw new TypeError("The body of a script must be a function.");
    return loaded;
  };

  __host.define = (text) => {
    const [name, source] = JSON.parse(text);
    functions.set(name, __host.load(source));
  };

  // Each argument comes in an array of its own, which is empty for `undefined`.
  __host.invoke = (text) => {
    const [name, ...wrapped] = JSON.parse(text);
    return JSON.stringify(functions.get(name)(...wrapped.map(([argument]) => argument)));
  };
})();
