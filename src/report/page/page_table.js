// The table of tasks. Only one page of rows is ever in the document.

const PAGE_ROWS = 50, PRINTED_ROWS = 1000;
const URGENCY = { bad: 0, warn: 1, open: 2, good: 3 };
const allTasks = run.campaigns.flatMap(campaign => campaign.tasks);
const byId = id => document.getElementById(id);

const columns = [
  { title: "Task", key: task => task.id, cell: taskCell },
  { title: "Campaign", style: "wide", key: task => task.campaign.name },
  { title: "Status", key: task => URGENCY[task.status.kind] + task.status.name,
    cell: task => showStatus(task.status) },
  { title: "Input", style: "number wide", key: task => task.size, show: showBytes },
  { title: "Attempts", style: "number wide", key: task => task.attempts.length },
  { title: "Peak", style: "number", key: task => task.last.peak, show: showBytes },
  { title: "Request", style: "number wide", key: task => task.last.mem, show: showBytes },
  { title: "Time", style: "number wide", key: task => task.last.elapsed, show: showSeconds },
].filter(column => column.title === "Campaign" ? run.campaigns.length > 1
                                               : allTasks.some(task => column.key(task) != null));

const view = { sorted: allTasks, matches: allTasks, page: 0, column: null, descending: false };

const line = (label, text) => text && element("p", {}, element("span", { class: "quiet" }, `${label} `), text);

// "mem 1 GiB", or for a limit that was stretched "mem 1 GiB raised to 2 GiB".
function describeLimit(attempt, name, show) {
  const first = attempt.notes[`first_${name}`], last = attempt[name];
  return last && `${name} ${first && first !== last ? `${show(first)} raised to ` : ""}${show(last)}`;
}

function describeAttempt(attempt, index, all) {
  const { batch, leader } = attempt.notes;
  const join = parts => parts.filter(part => part).join(", ");
  return element("div", {},
    element("h4", {}, `Attempt ${attempt.n} `, showStatus(attempt.status),
            attempt.status.name === "ok" && index < all.length - 1 && " (replaced)"),
    line("Request", join([
      describeLimit(attempt, "mem", showBytes), describeLimit(attempt, "time", showSeconds),
      `cpus ${attempt.cpus}`, attempt.gpus && `gpus ${attempt.gpus}`, attempt.notes.why])),
    line("Used", join([
      attempt.peak != null && `${showBytes(attempt.peak)} at the peak`, showSeconds(attempt.elapsed),
      attempt.cpu != null && `${showSeconds(attempt.cpu)} of CPU`, attempt.host && `on ${attempt.host}`])),
    line("Batch", batch && `${showCount(batch)} tasks share this attempt and its figures` +
                           (leader == null ? "" : `; the first is ${leader}`)),
    line("Cause", attempt.notes.detail),
    line("Evidence", attempt.notes.evidence),
    line("Analysis errors", attempt.notes.errors));
}

function describeTask(task) {
  return element("tr", { class: "opened" }, element("td", { colspan: columns.length },
    ...task.attempts.map(describeAttempt),
    !task.attempts.length && element("p", {}, "It has not started."),
    line("Note", task.notes.note),
    task.notes.log && element("pre", {}, task.notes.log),
    line("Next", task.notes.next)));
}

function opener(task) {
  const button = element("button", { type: "button", "aria-expanded": false }, task.id || "(empty)");
  button.onclick = () => {
    const row = button.closest("tr"), open = button.getAttribute("aria-expanded") === "true";
    button.setAttribute("aria-expanded", !open);
    if (open) row.nextSibling.remove();
    else row.after(describeTask(task));
  };
  return button;
}

// A narrow screen has no column for the campaign.
function taskCell(task) {
  return element("div", {}, opener(task),
    run.campaigns.length > 1 && element("span", { class: "quiet narrow" }, task.campaign.name));
}

function drawRows(first = view.page * PAGE_ROWS, count = PAGE_ROWS) {
  const tasks = view.matches.slice(first, first + count);
  const cell = (column, task) => column.cell ? column.cell(task) : (column.show || String)(column.key(task));
  byId("table").tBodies[0].replaceChildren(...tasks.map(task => element("tr", {},
    ...columns.map(column => element("td", { class: column.style || "" }, cell(column, task))))));
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= view.matches.length;
  byId("shown").textContent = tasks.length
    ? `${showCount(first + 1)} to ${showCount(first + tasks.length)} of ${showCount(view.matches.length)}`
    : "No task matches.";
  const some = view.matches.length < allTasks.length ? " that match the search and the status" : "";
  byId("table-note").textContent = tasks.length === allTasks.length ? ""
    : `Printed are ${showCount(tasks.length)} of the ${showCount(view.matches.length)} tasks${some}. ` +
      "run_status.csv lists every task.";
}

function turnPage(step) {
  view.page += step;
  drawRows();
  byId("tasks").scrollIntoView();
}

// Paper has no buttons, so causes are opened and the table is not paged.
function prepareToPrint() {
  const closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
  drawRows(0, PRINTED_ROWS);
  addEventListener("afterprint", () => {
    for (const details of closed) details.open = false;
    drawRows();
  }, { once: true });
}

function searchText(task) {
  task.text = task.text || [task.id, task.campaign.name, task.status.name,
    ...task.attempts.flatMap(a => [a.host, a.notes.detail, a.notes.errors])].join("\n").toLowerCase();
  return task.text;
}

function filterRows() {
  const words = byId("search").value.toLowerCase().split(" ").filter(word => word);
  const status = byId("filter").value;
  view.matches = view.sorted.filter(task => (!status || task.status.name === status) &&
                                            words.every(word => searchText(task).includes(word)));
  view.page = 0;
  drawRows();
}

const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => typeof a === "string" ? collator.compare(a, b) : a - b;

// Amounts start with the largest. What is not known comes last either way.
function sortRows(column) {
  view.descending = column === view.column ? !view.descending : /number/.test(column.style);
  view.column = column;
  const sign = view.descending ? -1 : 1;
  view.sorted = allTasks.map(task => [column.key(task), task])
    .sort(([a], [b]) => a === b ? 0 : a == null ? 1 : b == null ? -1 : sign * compare(a, b))
    .map(([, task]) => task);
  for (const other of columns) other.header.removeAttribute("aria-sort");
  column.header.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
  filterRows();
}

function revealTask(task) {
  byId("search").value = byId("filter").value = "";
  filterRows();
  const position = view.matches.indexOf(task);
  view.page = Math.floor(position / PAGE_ROWS);
  drawRows();
  const button = byId("table").tBodies[0].rows[position % PAGE_ROWS].querySelector("button");
  button.click();
  button.focus();
}

function addCopyButton(box) {
  const button = element("button", { type: "button" }, "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(box.querySelector("pre"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    for (const other of document.querySelectorAll(".paste button"))
      if (other !== button) other.textContent = "Copy";
    setTimeout(() => { button.textContent = "Copy"; }, 3000);
  };
  box.append(button);
}

for (const column of columns) {
  const button = element("button", { type: "button" }, column.title);
  button.onclick = () => sortRows(column);
  column.header = element("th", { scope: "col", class: column.style || "" }, button);
}
byId("table").tHead.append(element("tr", {}, ...columns.map(column => column.header)));
for (const status of new Set(allTasks.map(task => task.status)))
  byId("filter").append(element("option", {}, status.name));
byId("search").oninput = byId("filter").onchange = filterRows;
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
addEventListener("beforeprint", prepareToPrint);
addEventListener("pageshow", filterRows); // after Back, the browser may have restored the controls
document.querySelectorAll(".paste").forEach(addCopyButton);
if (allTasks.length) sortRows(columns.find(column => column.title === "Status"));
