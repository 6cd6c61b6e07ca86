const RELOAD_SECONDS = 4;
const SILENT_SECONDS = 90;
const { state, written } = document.body.dataset;

const time = new Date(1000 * written);
document.getElementById("age").textContent = `, as of ${time.toLocaleString()}`;

// A study that is killed cannot say so, and its last page would show it running for ever.
if (state === "running" && Date.now() - time > 1000 * SILENT_SECONDS) {
  document.body.classList.add("silent");
  document.getElementById("state").textContent = `Last heard from on ${time.toLocaleString()}`;
  document.getElementById("silent").hidden = false;
}

// Reloading would close the traceback that someone is reading, and undo a selection.
function reloadUnlessInUse() {
  if (!document.querySelector("details[open]") && getSelection().isCollapsed) location.reload();
}

if (state !== "finished") setInterval(reloadUnlessInUse, 1000 * RELOAD_SECONDS);
