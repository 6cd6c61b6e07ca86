"use strict";
const { periods, words } = document.querySelector("main").dataset;
const PERIODS = JSON.parse(periods);
const SIZES = JSON.parse(words);
const SUGGESTIONS = 12;
const PNG_WIDTH = 1600;

// Reading a bar
function readBar(event) {
  const chart = event.target.closest("svg.bars");
  if (!chart) return;
  const box = chart.getBoundingClientRect();
  const place = Math.floor(((event.clientX - box.left) / box.width) * PERIODS.length);
  const index = Math.max(0, Math.min(place, PERIODS.length - 1));
  const value = JSON.parse(chart.dataset.values)[index].toLocaleString("en", { maximumFractionDigits: 4 });
  chart.querySelector(".reading").textContent = `${PERIODS[index]}: ${value} ${chart.dataset.unit}`.trim();
}
document.addEventListener("pointermove", readBar);
document.addEventListener("pointerdown", readBar);

// Downloading a figure
function svgAddress(chart) {
  const copy = chart.cloneNode(true);
  const { width, height } = chart.viewBox.baseVal;
  copy.querySelector(".reading")?.remove();
  copy.setAttribute("width", PNG_WIDTH);
  copy.setAttribute("height", Math.round((PNG_WIDTH * height) / width));
  return "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(copy));
}

async function pngAddress(chart) {
  const image = new Image();
  image.src = svgAddress(chart);
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0);
  return canvas.toDataURL();
}

function csvAddress(chart) {
  const rows = JSON.parse(chart.dataset.values).map((value, index) => `${PERIODS[index]},${value}\n`);
  return "data:text/csv," + encodeURIComponent(`period,${chart.dataset.unit || "value"}\n${rows.join("")}`);
}

document.addEventListener("click", async (event) => {
  const format = event.target.dataset?.format;
  if (!format) return;
  event.preventDefault();
  const figure = event.target.closest("figure");
  const name = figure.querySelector("h4")?.textContent ?? figure.id;
  const href = await { svg: svgAddress, png: pngAddress, csv: csvAddress }[format](figure.querySelector("svg"));
  Object.assign(document.createElement("a"), { href, download: `${name.slice(0, 80)}.${format}` }).click();
});

// Looking a word up
async function unpackIndex() {
  const bytes = Uint8Array.from(atob(document.getElementById("index").textContent), (c) => c.charCodeAt(0));
  const entries = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return new Map(entries.map(([word, verdict, counts, quotes]) => [word, { word, verdict, counts, quotes }]));
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function card({ word, verdict, counts, quotes }) {
  const figure = document.getElementById("empty-card").content.firstElementChild.cloneNode(true);
  const rates = counts.map((count, index) => count / Math.max(SIZES[index], 1));
  const highest = Math.max(...rates);
  const steps = rates.map((rate) => `V${Math.round(100 - (100 * rate) / (highest || 1))}h1`);
  const uses = counts.reduce((sum, count) => sum + count).toLocaleString("en");
  figure.querySelector("h4").textContent = word;
  figure.querySelector("svg").dataset.values = JSON.stringify(counts);
  figure.querySelector("path.rates").setAttribute("d", `M0 100${steps.join("")}V100z`);
  figure.querySelector(".highest").textContent = `${Math.round(1e6 * highest).toLocaleString("en")} per million`;
  figure.querySelector(".verdict").textContent = `${verdict} ${uses} uses.`;
  for (const [period, text] of quotes) {
    const line = element("p", `${period}: `, "note");
    line.append(element("q", text));
    figure.querySelector(".downloads").before(line);
  }
  return figure;
}

const index = unpackIndex();
const box = document.querySelector("#search input");

async function search() {
  const entries = await index;
  const typed = box.value.trim().replace(/\s+/g, " ");
  const query = typed.normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'").replace(/^["“](.*)["”]$/, "$1");
  const shown = [];
  if (query) {
    // A script without spaces has one word for each character.
    const entry = entries.get(typed) ?? entries.get(query) ?? entries.get([...query].join(" "));
    shown.push(entry ? card(entry) : element("p", `“${typed}” is not among the ${entries.size.toLocaleString("en")} words and phrases in this page. The option --word counts any word or phrase.`));
    const parts = query.split(/[ -]/);
    const near = [...entries.keys()].filter((word) => word !== entry?.word && (word.startsWith(query) || word.endsWith(` ${query}`) || parts.includes(word)));
    for (const word of near.slice(0, SUGGESTIONS)) {
      shown.push(Object.assign(element("button", word), { onclick: () => { box.value = word; search(); } }));
    }
  }
  document.getElementById("result").replaceChildren(...shown);
}
box.addEventListener("input", search);
search();
