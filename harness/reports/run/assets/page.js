"use strict";
// Names, patches and logs are untrusted: they reach the page only as text nodes.
const { arms, endings, tasks, needsPatch } = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const filters = $("#filters").elements;
const digitOf = (key) => endings.findIndex(([ending]) => ending === key).toString(36);
const endingOf = (digit) => endings[parseInt(digit, 36)];
const RESOLVED = digitOf("resolved");
const UNGRADED = digitOf("ungraded");
const CELLS_AT_ONCE = 10000;
let matching = [];
let opened = null;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const passes = (cells) => cells.split(RESOLVED).length - 1;
const graded = (cells) => cells.replaceAll(UNGRADED, "").length;
const SHOW = {
  all: () => true,
  failing: (task) => task.cells.some((cells) => passes(cells) < graded(cells)),
  flaky: (task) => task.cells.some((cells) => passes(cells) > 0 && passes(cells) < graded(cells)),
  differ: (task) => new Set(task.cells.filter(graded).map((cells) => passes(cells) / graded(cells))).size > 1,
  never: (task) => !task.cells.some(passes),
  always: (task) => task.cells.every((cells) => passes(cells) === cells.length),
  serious: (task) => task.serious,
};

function strip(task, arm, tabIndex) {
  const cells = task.cells[arm];
  const buttons = [...cells].map((digit, trial) => {
    const [ending, name] = endingOf(digit);
    const title = `${arms[arm]}, trial ${trial + 1}: ${name}`;
    return make("button", { className: `cell ${ending}`, title, tabIndex, onclick: () => open(task, arm, trial) });
  });
  const tally = cells.length > 1 ? `${passes(cells)}/${cells.length}` : arms.length > 4 ? "" : endingOf(cells)[1];
  return make("div", { className: "cells" }, ...buttons, make("span", {}, tally));
}

// The keyboard stops once a task, at its name; the trials are then reached inside the dialog.
function row(task) {
  const name = make("button", { title: task.id, onclick: () => open(task, 0, 0) }, task.id);
  const cells = arms.map((_, arm) => make("td", {}, strip(task, arm, -1)));
  const why = make("td", { className: "why", title: task.why }, task.why);
  return make("tr", {}, make("th", { scope: "row" }, name), ...cells, why);
}

function showMore() {
  const body = $("#grid tbody");
  const rows = Math.min(1000, Math.ceil(CELLS_AT_ONCE / tasks[0].cells.join("").length));
  body.append(...matching.slice(body.rows.length, body.rows.length + rows).map(row));
  $("#more").hidden = body.rows.length === matching.length;
}

function filter() {
  const words = filters.words.value.toLowerCase().split(/\s+/);
  const ending = digitOf(filters.show.value);
  const outcome = SHOW[filters.show.value] ?? ((task) => task.cells.some((cells) => cells.includes(ending)));
  matching = tasks.filter(
    (task) =>
      words.every((word) => `${task.id} ${task.why}`.toLowerCase().includes(word)) &&
      ["repo", "difficulty"].every((field) => ["", task[field]].includes(filters[field].value)) &&
      outcome(task),
  );
  $("#shown").value = `${matching.length.toLocaleString("en")} of ${tasks.length.toLocaleString("en")} tasks`;
  $("#grid tbody").replaceChildren();
  $("#grid").scrollTop = 0;
  showMore();
}

function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const note = (text) => make("p", { className: "note" }, text);
const diffKind = (line) => (/^(\+\+\+ |--- )/.test(line) ? "" : ({ "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? ""));

function listing(title, text, kind = () => "") {
  if (!text) return [make("h3", {}, title), note(text === null ? "Not stored in this run." : "Empty.")];
  const lines = text.replace(/\n$/, "").split("\n");
  return [make("h3", {}, title), make("pre", { tabIndex: 0 }, ...lines.map((line) => make("span", { className: kind(line) }, line)))];
}

function describe(found) {
  if (!found) return [note("This trial was planned, but has not run.")];
  const facts = Object.entries(found.facts).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value)));
  const remarks = [found.note, ...found.findings].filter(Boolean).map((text) => make("li", {}, text));
  const tests = found.tests.map(([kind, name]) => (kind ? `${kind}  ${name}` : name));
  if (found.moreTests) tests.push(`and ${found.moreTests} more, in report.json`);
  return [
    make("dl", { className: "facts" }, ...facts),
    remarks.length ? make("ul", { className: "notices" }, ...remarks) : "",
    ...(tests.length ? listing("Failing tests", tests.join("\n")) : []),
    ...(found.patch || needsPatch ? listing("Patch", found.patch, diffKind) : []),
    found.patchCut ? note("The patch goes on: patch.diff has all of it.") : "",
    ...listing("Log excerpt", found.log),
  ];
}

async function open(task, arm, trial) {
  if (opened?.task !== task) {
    $("#trial-name").textContent = task.id;
    $("#siblings").replaceChildren(...arms.flatMap((name, index) => [note(name), strip(task, index, 0)]));
    $("#evidence").replaceChildren();
  }
  const request = (opened = { task });
  const cell = $("#siblings").querySelectorAll(".cells")[arm].children[trial];
  $("[aria-current]")?.removeAttribute("aria-current");
  cell.setAttribute("aria-current", "true");
  if (!$("#trial").open) $("#trial").showModal();
  cell.focus();
  const details = await unpack(task.details);
  if (opened === request) $("#evidence").replaceChildren(make("h3", {}, cell.title), ...describe(details[`${arm}/${trial}`]));
}

for (const field of ["repo", "difficulty"]) {
  const values = [...new Set(tasks.map((task) => task[field]))].filter(Boolean).sort();
  filters[field].append(...values.map((value) => new Option(value, value)));
  filters[field].hidden = values.length < 2;
}
const headings = ["task", ...arms].map((name) => make("th", { scope: "col", title: name }, make("span", {}, name)));
$("#grid thead").append(make("tr", {}, ...headings, make("th", { scope: "col", className: "why" }, "first failure")));
$("#filters").oninput = filter;
$("#filters").onsubmit = (event) => event.preventDefault();
$("#more").onclick = showMore;
for (const link of document.querySelectorAll("a[data-task]")) {
  link.onclick = (event) => {
    event.preventDefault();
    const task = tasks.find((task) => task.id === link.dataset.task);
    const arm = Math.max(0, arms.indexOf(link.dataset.arm));
    open(task, arm, Math.max(0, [...task.cells[arm]].findIndex((digit) => digit !== RESOLVED)));
  };
}
$("#trial").onclick = (event) => {
  if (event.target === $("#trial") && event.offsetX < 0) $("#trial").close();
};
filter();
