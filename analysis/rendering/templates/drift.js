"use strict";
const { periods, words } = document.querySelector("main").dataset;
const PERIODS = JSON.parse(periods);
const SIZES = JSON.parse(words);
const SUGGESTIONS = 12;
const PNG_WIDTH = 1600;
const PDF_WIDTH = 324; // points, which is 4.5 inches
const [DIGIT_WIDTH, MEAN_WIDTH] = [0.556, 0.43]; // of Helvetica's characters, as shares of its size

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

// A PDF has a colour's parts from 0 to 1. The paper is white, so a faint colour is a pale one.
function pdfColour(colour, opacity) {
  return colour.match(/\d+/g).map((part) => (1 - opacity * (1 - part / 255)).toFixed(3)).join(" ");
}

// The charts' paths have only level and upright lines.
function pdfPath(path) {
  let [x, y] = [0, 0];
  return path.replace(/([MVvhz])([^MVvhz]*)/g, (_, command, numbers) => {
    if (command === "z") return "h ";
    const [first, second] = numbers.split(" ").map(Number);
    [x, y] = { M: [first, second], V: [x, first], v: [x, y + first], h: [x + first, y] }[command];
    return `${x} ${y} ${command === "M" ? "m" : "l"} `;
  });
}

// The labels are periods and numbers, which Helvetica can write. Every PDF viewer has that font.
function pdfText(label, style) {
  const size = parseFloat(style.fontSize);
  const width = [...label.textContent].reduce((sum, sign) => sum + (/\d/.test(sign) ? DIGIT_WIDTH : MEAN_WIDTH), 0);
  const shift = { start: 0, middle: 0.5, end: 1 }[style.textAnchor] * width * size;
  const place = `${(label.getAttribute("x") - shift).toFixed(2)} ${label.getAttribute("y")}`;
  return `BT /F ${size} Tf 1 0 0 -1 ${place} Tm (${label.textContent.replace(/[()\\]/g, "\\$&")}) Tj ET`;
}

function pdfShape(shape) {
  const style = getComputedStyle(shape);
  if (style.stroke !== "none") {
    return `${pdfColour(style.stroke, style.opacity)} RG ${parseFloat(style.strokeWidth)} w ${pdfPath(shape.getAttribute("d"))}S`;
  }
  const fill = `${pdfColour(style.fill, style.opacity)} rg`;
  if (shape.matches("text")) return `${fill} ${pdfText(shape, style)}`;
  if (shape.matches("path")) return `${fill} ${pdfPath(shape.getAttribute("d"))}f`;
  return `${fill} ${["x", "y", "width", "height"].map((name) => shape.getAttribute(name)).join(" ")} re f`;
}

function pdfAddress(chart) {
  const { x, y, width, height } = chart.viewBox.baseVal;
  const scale = PDF_WIDTH / width;
  const toPaper = new DOMMatrix().scale(scale, -scale).translate(-x, -y - height).multiply(chart.getCTM().inverse());
  const drawing = [...chart.querySelectorAll("rect, path, text:not(.reading)")].map((shape) => {
    const { a, b, c, d, e, f } = toPaper.multiply(shape.getCTM());
    return `q ${[a, b, c, d, e, f].map((entry) => entry.toFixed(4)).join(" ")} cm ${pdfShape(shape)} Q`;
  }).join("\n");
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
    `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 ${PDF_WIDTH} ${(scale * height).toFixed(2)}] /Resources << /Font << /F 4 0 R >> >> /Contents 5 0 R >>`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    `<< /Length ${drawing.length} >>\nstream\n${drawing}\nendstream`,
  ];
  let file = "%PDF-1.4\n";
  let offsets = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  objects.forEach((object, index) => {
    offsets += `${String(file.length).padStart(10, "0")} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  });
  file += `${offsets}trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${file.length}\n%%EOF\n`;
  return "data:application/pdf;base64," + btoa(file);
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
  const href = await { svg: svgAddress, pdf: pdfAddress, png: pngAddress, csv: csvAddress }[format](figure.querySelector("svg"));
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
