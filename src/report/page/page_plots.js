// The plots. Each mark has a shape of its own, so none depends on colour.

const MARGIN = { left: 64, right: 24, top: 10, bottom: 24 };
const powers = (base, from, to) => Array.from({ length: to - from + 1 }, (_, i) => base ** (from + i));
const oneTwoFive = (from, to) => powers(10, from, to).flatMap(p => [p, 2 * p, 5 * p]);

// `steps` are the round values of a unit, and `decades` those that label a logarithmic axis.
const BYTES = { show: showBytes, steps: powers(2, 0, 50), decades: powers(4, 0, 25) };
const COUNT = { show: showCount, steps: oneTwoFive(0, 9), decades: powers(10, 0, 9) };
const SECONDS = {
  show: showSeconds,
  steps: [...oneTwoFive(-3, 0), 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200,
          ...oneTwoFive(0, 3).map(days => days * 86400)],
  decades: [...powers(10, -3, 1), 60, 600, 3600, 21600, ...powers(10, 0, 3).map(days => days * 86400)],
};

function linearAxis(unit, high, mostTicks) {
  const top = (high || 1) * 1.04;
  const step = unit.steps.find(size => top / size <= mostTicks) || top;
  const ticks = Array.from({ length: Math.floor(top / step) + 1 }, (_, i) => i * step);
  return { unit, ticks, share: value => value / top };
}

// Logarithmic where the values span so much that a linear axis would hide most of them.
function fitAxis(unit, values, mostTicks) {
  let low = Infinity, high = 0;
  for (const value of values) {
    if (value > 0) low = Math.min(low, value);
    if (value > high) high = value;
  }
  if (unit === COUNT || !(high / low > 40)) return linearAxis(unit, high, mostTicks);
  low /= 1.3;
  high *= 1.3;
  const inside = unit.decades.filter(tick => tick >= low && tick <= high);
  return { unit, ticks: inside.filter((_, i) => i % Math.ceil(inside.length / mostTicks) === 0),
           share: value => Math.log(Math.max(value, low) / low) / Math.log(high / low) };
}

// Clears the canvas and draws its axes. Returns the pen, and the functions from values to pixels.
function frame(canvas, xAxis, yAxis) {
  const width = canvas.clientWidth, height = canvas.clientHeight, style = getComputedStyle(canvas);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d"), colour = name => style.getPropertyValue(`--${name}`);
  const bottom = height - MARGIN.bottom, right = width - MARGIN.right;
  const x = value => MARGIN.left + xAxis.share(value) * (right - MARGIN.left);
  const y = value => bottom - yAxis.share(value) * (bottom - MARGIN.top);
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: colour("quiet"),
                       strokeStyle: colour("rule"), textBaseline: "middle", textAlign: "right" });
  pen.strokeRect(MARGIN.left, bottom, right - MARGIN.left, 0);
  for (const tick of yAxis.ticks) {
    pen.strokeRect(MARGIN.left, Math.round(y(tick)) + 0.5, right - MARGIN.left, 0);
    pen.fillText(tick ? yAxis.unit.show(tick) : "0", MARGIN.left - 6, y(tick));
  }
  pen.textAlign = "center";
  for (const tick of xAxis.ticks) {
    pen.strokeRect(Math.round(x(tick)) + 0.5, bottom, 0, 4);
    pen.fillText(tick ? xAxis.unit.show(tick) : "0", x(tick), bottom + 14);
  }
  return { pen, x, y, colour };
}

function trace(pen, ...corners) {
  pen.beginPath();
  for (let i = 0; i < corners.length; i += 2) pen.lineTo(corners[i], corners[i + 1]);
  pen.stroke();
}

// In the order drawn. A retry goes from one attempt's request to the next one's.
const MARKS = {
  request: { colour: "spare", draw: (pen, x, y) => pen.fillRect(x - 4, y - 1, 8, 2) },
  retry: { colour: "quiet", draw(pen, x, y, from) {
    trace(pen, x, from, x, y);
    trace(pen, x - 3, y + 5, x, y, x + 3, y + 5);
  } },
  ok: { colour: "used", draw(pen, x, y) {
    pen.beginPath();
    pen.arc(x, y, 2.3, 0, 2 * Math.PI);
    pen.fill();
  } },
  running: { colour: "good", draw: (pen, x, y) => pen.strokeRect(x - 2.5, y - 2.5, 5, 5) },
  failed: { colour: "bad", draw(pen, x, y) {
    trace(pen, x - 3, y - 3, x + 3, y + 3);
    trace(pen, x - 3, y + 3, x + 3, y - 3);
  } },
};

// The tasks of a batch share an attempt, which is drawn once.
const isOwn = attempt => attempt.notes.leader == null;
const markOf = ({ status }) => status.kind === "good" ? "ok" : status.name === "running" ? "running" : "failed";

// The highest come first.
function usePoints(tasks, across, used, limit) {
  const points = [];
  for (const task of tasks) {
    task.attempts.forEach((attempt, i) => {
      const x = across(task, attempt);
      const before = i && task.attempts[i - 1].status.kind === "bad" && task.attempts[i - 1][limit];
      const from = before || attempt.notes[`first_${limit}`];
      if (x == null || attempt[used] == null || !isOwn(attempt)) return;
      points.push({ mark: markOf(attempt), x, y: attempt[used], task, attempt });
      if (attempt[limit]) points.push({ mark: "request", x, y: attempt[limit] });
      if (from && from < attempt[limit]) points.push({ mark: "retry", x, y: attempt[limit], from });
    });
  }
  return points.sort((a, b) => b.y - a.y);
}

// Of the marks that fall on one spot only the first is drawn, which bounds the work by the area.
function drawPoints(canvas, points, xUnit, yUnit) {
  const { pen, x, y, colour } = frame(canvas,
    fitAxis(xUnit, points.map(point => point.x), canvas.clientWidth / 80),
    fitAxis(yUnit, points.map(point => point.y), 6));
  const targets = [];
  pen.lineWidth = 1.3;
  for (const [name, mark] of Object.entries(MARKS)) {
    const taken = new Set();
    pen.fillStyle = pen.strokeStyle = colour(mark.colour);
    for (const point of points) {
      if (point.mark !== name) continue;
      const left = x(point.x), top = y(point.y), spot = (left >> 1) * 4096 + (top >> 1);
      if (taken.has(spot)) continue;
      taken.add(spot);
      mark.draw(pen, left, top, y(point.from));
      if (point.task) targets.push({ left, top, point });
    }
  }
  return targets;
}

function makeTargetsLive(canvas, tip, targets, unit) {
  // Of the marks that are about as near as any, the highest: a pointer cannot tell them apart.
  const nearest = event => {
    const distance = target => Math.hypot(target.left - event.offsetX, target.top - event.offsetY);
    const reach = targets.reduce((least, target) => Math.min(least, distance(target) + 2), 12);
    return targets.filter(target => distance(target) <= reach)
      .reduce((best, target) => best && best.point.y >= target.point.y ? best : target, null);
  };
  canvas.onmousemove = event => {
    const target = nearest(event);
    tip.hidden = !target;
    canvas.style.cursor = target ? "pointer" : "";
    if (!target) return;
    const { task, attempt, y } = target.point;
    tip.textContent = `${task.id}: ${unit.show(y)}, ${attempt.status.name}`;
    tip.style.left = `${Math.min(target.left, canvas.clientWidth * 0.4)}px`;
    tip.style.top = `${canvas.offsetTop + target.top + 12}px`;
  };
  canvas.onmouseleave = () => { tip.hidden = true; };
  canvas.onclick = event => nearest(event) && revealTask(nearest(event).point.task);
}

function addFigure(title, legend, description) {
  const canvas = element("canvas", { role: "img", "aria-label": `${title}. ${description}` });
  const keys = legend.map(([sign, colour, words]) => element("span", {},
    element("b", { style: `color: var(--${colour})` }, sign), `\u00a0${words}\u2003`));
  byId("figures").append(element("figure", {}, element("figcaption", {}, title), canvas,
                                 element("p", { class: "quiet" }, ...keys)));
  return canvas;
}

// Each function that adds a figure returns the function that draws it, once all have their size.
function addUseFigure(tasks, title, used, limit, unit) {
  const sized = tasks.some(task => task.size != null);
  const points = usePoints(tasks, 
    (task, attempt) => !sized ? task.position + 1 : task.size == null ? null : attempt.notes.batch_size || task.size,
    used, limit);
  const top = points.find(point => point.task), most = top ? top.y : 0;
  const present = new Set(points.map(point => point.mark));
  const legend = [["ok", "\u25cf", "ok"], ["failed", "\u00d7", "not ok"], ["running", "\u25a1", "running"],
                  ["request", "\u2501", "request"], ["retry", "\u2191", "raised on a retry or a stretch"]]
    .filter(([name]) => present.has(name)).map(([name, sign, words]) => [sign, MARKS[name].colour, words]);
  const canvas = addFigure(`${title} by ${sized ? "input size" : "input order"}`, legend,
                           `The most is ${unit.show(most)}. The table of tasks has each value.`);
  const tip = element("div", { class: "tip", hidden: "" });
  canvas.after(tip);
  if (top) {
    const button = element("button", { type: "button" }, `most: ${unit.show(most)}, ${top.task.id}`);
    button.onclick = () => revealTask(top.task);
    canvas.parentNode.lastChild.append(button);
  }
  return () => makeTargetsLive(canvas, tip, drawPoints(canvas, points, sized ? BYTES : COUNT, unit), unit);
}

// Sorts the attempts by their start, and closes up the long gaps between runs.
function busySpans(attempts) {
  const spans = attempts.filter(attempt => attempt.start != null && attempt.elapsed != null)
    .sort((a, b) => a.start - b.start);
  const longestGap = Math.max(1, spans.reduce((most, a) => Math.max(most, a.elapsed), 0) / 4);
  let skipped = spans.length ? spans[0].start : 0, end = 0, shortened = false;
  const placed = spans.map(attempt => {
    const excess = Math.max(0, attempt.start - skipped - end - longestGap);
    skipped += excess;
    shortened = shortened || excess > 0;
    const from = attempt.start - skipped;
    end = Math.max(end, from + attempt.elapsed);
    return { from, to: from + attempt.elapsed, attempt };
  });
  return { spans: placed, end: end || 1, shortened };
}

// The mean, in each of `count` equal slices of time, of the sum of `amount` over live attempts.
function meanOverTime({ spans, end }, count, amount) {
  const steps = new Float64Array(count + 2);
  const step = (seconds, change) => {
    const at = seconds / end * count, slice = Math.floor(at);
    steps[slice] += change * (slice + 1 - at);
    steps[slice + 1] += change * (at - slice);
  };
  for (const { from, to, attempt } of spans) {
    step(from, attempt.weight * (amount(attempt) || 0));
    step(to, -attempt.weight * (amount(attempt) || 0));
  }
  let sum = 0;
  return Array.from(steps.subarray(0, count), change => Math.max(0, sum += change));
}

function addTimeFigure(busy, title, unit, area, outline) {
  const SLICES = 200;
  const [filled, lined] = [area, outline].map(series => series ? meanOverTime(busy, SLICES, series.amount) : []);
  const most = Math.max(...filled, ...lined);
  const legend = [["\u25a0", "used", area.name], outline && ["\u2505", "ink", outline.name],
                  busy.shortened && ["", "ink", "(idle gaps are shortened)"]].filter(key => key);
  const canvas = addFigure(title, legend, `The most is ${unit.show(Math.round(most))}.`);
  return () => {
    const { pen, x, y, colour } = frame(canvas, linearAxis(SECONDS, busy.end, canvas.clientWidth / 80),
                                        linearAxis(unit, most, 6));
    const stairs = values => values.flatMap((value, i) =>
      [x(busy.end * i / SLICES), y(value), x(busy.end * (i + 1) / SLICES), y(value)]);
    pen.fillStyle = pen.strokeStyle = colour("used");
    trace(pen, x(0), y(0), ...stairs(filled), x(busy.end), y(0));
    pen.globalAlpha = 0.45;
    pen.fill();
    Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("ink") });
    pen.setLineDash([4, 3]);
    trace(pen, ...stairs(lined));
  };
}

let drawers = [];
const drawFigures = () => drawers.forEach(draw => draw());

function showFigures() {
  const tasks = run.campaigns[byId("plot-campaign").selectedIndex].tasks;
  // Where tasks were left out of the page, each of the others stands for several.
  const attempts = tasks.flatMap(task => task.attempts.filter(isOwn).map(own => ({ ...own, weight: task.weight })));
  const busy = busySpans(attempts);
  byId("plot-note").textContent = run.campaigns.length > 1 ? `Only ${byId("plot-campaign").value} is plotted.` : "";
  const requested = attempts.some(attempt => attempt.mem) && { name: "requested", amount: attempt => attempt.mem };
  byId("figures").replaceChildren(busy.spans.length ? "" : "No attempt has started yet.");
  drawers = !busy.spans.length ? [] : [
    addUseFigure(tasks, "Peak memory", "peak", "mem", BYTES),
    addUseFigure(tasks, "Time", "elapsed", "time", SECONDS),
    addTimeFigure(busy, "Running tasks over time", COUNT, { name: "running", amount: () => 1 }),
    addTimeFigure(busy, "Memory over time", BYTES,
                  { name: "the peaks of running tasks, summed", amount: attempt => attempt.peak }, requested),
  ];
  drawFigures();
}

byId("plot-campaign").append(...run.campaigns.map(campaign => element("option", {}, campaign.name)));
byId("plot-choice").hidden = run.campaigns.length < 2;
byId("plot-campaign").onchange = showFigures;
addEventListener("resize", drawFigures);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawFigures);
showFigures();
