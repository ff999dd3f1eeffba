// The run as report/html_data.c wrote it, and the words for its amounts.
// Ids and logs reach the page only as text nodes.

const run = JSON.parse(document.getElementById("data").textContent);

function readAttempt([n, status, mem, time, cpus, gpus, peak, elapsed, cpu, start, host, notes]) {
  return { n, status: run.statuses[status], mem, time, cpus, gpus, peak, elapsed, cpu, start,
           host: run.hosts[host], notes: notes || {} };
}

for (const campaign of run.campaigns) {
  campaign.tasks = campaign.tasks.map(([id, position, status, size, rows, notes]) => {
    const attempts = rows.map(readAttempt);
    return { campaign, position, id, status: run.statuses[status], size, attempts,
             weight: campaign.weights[status],
             last: attempts[attempts.length - 1] || {}, notes: notes || {} };
  });
}

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(child => child));
  return node;
}

const showCount = count => count.toLocaleString("en-US");
const brief = value => String(Number(value.toPrecision(3)));

function showBytes(bytes) {
  if (bytes == null) return "";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes >= 100 ? Math.round(bytes) : brief(bytes)} ${units[unit]}`;
}

function showSeconds(seconds) {
  if (seconds == null) return "";
  const [size, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= s) || [1, "s"];
  return `${brief(seconds / size)} ${name}`;
}

const showStatus = status => element("span", { class: status.kind }, status.name);
