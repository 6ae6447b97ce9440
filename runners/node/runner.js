// Runs a JavaScript program with `tools`, `final_answer` and top-level await.
"use strict";
const fs = require("fs");
const Module = require("module");
const url = require("url");
const vm = require("vm");

// An abstract socket: Node before 20.8 cannot name one exactly, so `tool` makes the connection.
const { spawn, spawnSync } = require("child_process");

class ToolError extends Error {}
class ToolDenied extends ToolError {}
class ApprovalExpired extends ToolError {}
class BudgetExceeded extends ToolError {}
const errors = { ToolError, ToolDenied, ApprovalExpired, BudgetExceeded };
for (const kind of Object.values(errors)) kind.prototype.name = kind.name;

const TAG = "$cloche";
const TOOL = `${__dirname}/../bin/tool`;
const AT_ONCE_MAX = 16;
const BIG = "\ufdd1"; // marks a BigInt's digits while they pass as a string

function encode(value) {
  function replace(key, item) {
    const original = this[key];
    if (original instanceof Uint8Array) {
      return { [TAG]: "bytes", data: Buffer.from(original).toString("base64") };
    }
    if (typeof item === "number" && !Number.isFinite(item)) {
      return { [TAG]: "float", data: Number.isNaN(item) ? "nan" : item > 0 ? "inf" : "-inf" };
    }
    return typeof item === "bigint" ? BIG + item : item;
  }
  return (JSON.stringify(value, replace) ?? "null").replace(/"\ufdd1(-?\d+)"/g, "$1");
}

const UNTAG = {
  bytes: (data) => Buffer.from(data, "base64"),
  float: (data) => Number(data.replace("inf", "Infinity")),
  int: (data) => (data.startsWith("-") ? -BigInt(data.slice(1)) : BigInt(data)),
};

// An integer that a double cannot hold becomes a BigInt.
function tagLongIntegers(text) {
  if (!/\d{16}/.test(text)) return text;
  let inString = false;
  return text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const isLong = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLong ? `{"${TAG}":"int","data":"${token}"}` : token;
  });
}

function decode(text) {
  return JSON.parse(tagLongIntegers(text), (key, item) => UNTAG[item?.[TAG]]?.(item.data) ?? item);
}

function exchange(name, args) {
  return new Promise((resolve, reject) => {
    const child = spawn(TOOL, ["--", name, "-"]);
    const output = [];
    const complaint = [];
    child.on("error", reject);
    child.stdout.on("data", (chunk) => output.push(chunk));
    child.stderr.on("data", (chunk) => complaint.push(chunk));
    child.stdin.on("error", () => {}).end(args);
    child.on("close", (code) => {
      const [, kind, message] = /^(\w*):? ?(.*?)\n?$/s.exec(Buffer.concat(complaint).toString());
      if (code === 0) resolve(Buffer.concat(output).toString());
      else reject(new (errors[kind] ?? ToolError)(message));
    });
  });
}

let underWay = 0;
const waiting = [];

async function call(name, args = {}) {
  const text = encode(args);
  if (underWay === AT_ONCE_MAX) await new Promise((resolve) => waiting.push(resolve));
  else underWay++;
  try {
    return decode(await exchange(name, text));
  } finally {
    if (waiting.length) waiting.shift()();
    else underWay--;
  }
}

// `tools.github.search` is the tool named "github.search".
function toolNamed(name) {
  return new Proxy(name ? (args) => call(name, args) : {}, {
    get: (target, key) =>
      typeof key !== "string" || key === "then" ? undefined : toolNamed(name ? `${name}.${key}` : key),
  });
}

function final_answer(value) {
  spawnSync(TOOL, ["--answer", "-"], { input: encode(value) });
  process.exit(0);
}

function isCommonJs(source) {
  try {
    vm.compileFunction(source);
    return true;
  } catch {
    return false;
  }
}

function main() {
  process.argv.splice(1, 1);
  const path = process.argv[1];
  const lookFrom = `${process.cwd()}/main.js`;
  const source = fs.readFileSync(path, "utf8").replace(/^#!/, "//");
  const wrapped = `return (async () => {${source}\n})();`;
  Object.assign(globalThis, errors, { tools: toolNamed(""), final_answer });
  if (isCommonJs(wrapped)) {
    const program = (process.mainModule = new Module(lookFrom));
    program.filename = lookFrom;
    program.paths = Module._nodeModulePaths(process.cwd());
    return program._compile(wrapped, path);
  }
  globalThis.require = Module.createRequire(lookFrom);
  fs.copyFileSync(path, path.replace(/js$/, "mjs"));
  return import(url.pathToFileURL(path.replace(/js$/, "mjs")));
}

main().catch((error) => {
  if (typeof error?.stack === "string") {
    const isOurs = (line) => line.includes(__filename) || line.includes("node:internal/");
    error.stack = error.stack.split("\n").filter((line) => !isOurs(line)).join("\n");
  }
  console.error(error);
  process.exit(1);
});
