// Helpers shared by the study report and the `select` page.

/** Download `content`, which is text or a data URL, as a file named `fileName`. */
function saveFile(fileName, content) {
  const link = document.createElement("a");
  link.href = content.startsWith("data:") ? content : URL.createObjectURL(new Blob([content]));
  link.download = fileName;
  link.click();
}

/** Quote text for CSV. An apostrophe stops a spreadsheet from evaluating a name such as =A1. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value;
  return `"${value.replace(/^[=+@\t\r-]/, "'$&").replaceAll('"', '""')}"`;
}

function createElement(tagName, properties = {}, ...children) {
  const newElement = Object.assign(document.createElement(tagName), properties);
  newElement.append(...children);
  return newElement;
}

function getElement(id) {
  return document.getElementById(id);
}

// Controls need JavaScript, so they are hidden until it runs.
for (const control of document.querySelectorAll(".controls")) control.hidden = false;
addEventListener("submit", event => event.preventDefault());
