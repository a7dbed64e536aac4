// Sets up the globals that code sees, and returns the helpers that only the engine calls.
(({ call, tick, now, random, print }, inspect, names) => {
  const PREVIEW_CHARACTERS = 500;
  const ERROR_CHARACTERS = 2000;
  const LOGGED_CHARACTERS = 16384;
  const ARGUMENT_VALUES = 1000000;
  const ITEMS_PER_TICK = 1 << 18;

  // Code may reuse any of these names for its own variables.
  const { Array, BigInt, Error, Map, Number, Promise, Reflect, Set, String, TypeError, Date: RealDate } = globalThis;
  const { parse, rawJSON, stringify } = JSON;
  const global = globalThis;

  Math.random = random;
  function Date(...parts) {
    if (!new.target) return new RealDate(now()).toString();
    return Reflect.construct(RealDate, parts.length ? parts : [now()], new.target);
  }
  Date.prototype = RealDate.prototype;
  Date.prototype.constructor = Date;
  global.Date = Object.assign(Date, { now, parse: RealDate.parse, UTC: RealDate.UTC });
  const timeOrigin = now();
  global.performance = { timeOrigin, now: () => now() - timeOrigin };

  // These go through a whole array or string as one step of the interpreter. Ticks let a loop of them stop on time
  // with its variables, where the watchdog would have to restart the sandbox.
  const { apply } = Reflect;
  const searches = ["includes", "indexOf", "lastIndexOf"];
  const moves = ["copyWithin", "fill", "join", "reverse", "sort"];
  let items = 0;
  for (const [prototype, scans] of [
    [String.prototype, searches],
    [Array.prototype, [...searches, ...moves, "shift", "splice", "unshift"]],
    [Object.getPrototypeOf(Uint8Array.prototype), [...searches, ...moves]],
  ]) {
    for (const name of scans) {
      const scan = prototype[name];
      prototype[name] = function () {
        if ((items += this?.length >>> 0) >= ITEMS_PER_TICK) {
          items = 0;
          tick();
        }
        return apply(scan, this, arguments);
      };
    }
  }

  // A number would round an integer past 2^53, such as an id, so JSON gives and takes that as a BigInt.
  const exact = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const decode = (json) => (json[0] !== '"' && /(?:^|[^.\d])\d{16}/.test(json) ? parse(json, exact) : parse(json));
  JSON.parse = (text, reviver) => {
    if (typeof reviver !== "function") return decode(`${text}`);
    return parse(text, function (key, value, context) {
      return apply(reviver, this, [key, exact(key, value, context), context]);
    });
  };
  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return rawJSON(String(this));
    },
    writable: true,
  });

  const log = (...values) => {
    const shown = values.map((value) => (typeof value === "string" ? value : inspect(value, LOGGED_CHARACTERS)));
    print(shown.join(" ").toWellFormed() + "\n");
  };
  global.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };

  const encode = (name, values) => {
    let count = 0;
    const plain = (_, value) => {
      if (++count > ARGUMENT_VALUES) throw new TypeError(`they hold over ${ARGUMENT_VALUES} values`);
      if (typeof value === "string") return value.toWellFormed();
      if (typeof value !== "object") return value;
      if (value instanceof Promise) throw new TypeError("one is a promise, so await it first");
      if (value instanceof Set || value instanceof Map) return Array.from(value);
      return value instanceof Error ? { name: value.name, message: value.message, ...value } : value;
    };
    try {
      return stringify(values, plain);
    } catch (error) {
      if (error instanceof RangeError) throw error;
      throw new TypeError(`the arguments of ${name} can't be passed: ${error?.message ?? "out of memory"}`);
    }
  };

  const tools = Object.create(null);
  for (const name of names) tools[name] = (...values) => decode(call(name, encode(name, values)));
  for (const name of names) tools[name.replaceAll("-", "_")] ??= tools[name];
  if (names.length) global.tools = tools;
  // A tool named like a built-in, such as `eval`, is only in `tools`.
  const exposed = Object.keys(tools).filter((name) => !name.includes("-") && !(name in global));
  for (const name of exposed) global[name] = tools[name];

  let functions = [];
  const helpers = {
    decode,
    rejections: { __proto__: null },
    forgetRejections() {
      helpers.rejections = { __proto__: null };
    },
    rememberFunctions() {
      functions = exposed.map((name) => [name, global[name]]).filter(([, value]) => typeof value === "function");
    },
    // `let done = false` must not cost the entity its way to finish.
    restoreFunctions() {
      for (const [name, value] of functions) {
        if (typeof global[name] === "function") continue;
        global[name] = value;
        print(`[${name} is a function here, so your variable of that name was not kept.]\n`);
      }
    },
    preview: (value) => inspect(value, PREVIEW_CHARACTERS),
    describe(thrown) {
      if (!(thrown instanceof Error)) return [`Uncaught ${inspect(thrown, ERROR_CHARACTERS)}`, ""];
      const text = `${thrown.name}: ${thrown.message}`;
      const shown = text.length > ERROR_CHARACTERS ? `${text.slice(0, ERROR_CHARACTERS)}…` : text;
      return [shown.toWellFormed(), String(thrown.stack).toWellFormed()];
    },
  };
  return helpers;
});
