// Builders of elements. A string always becomes a text node, so that no name can turn into markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

// A function among the attributes listens to the event of that name. Null attributes and children are left out.
function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

// A user's name, kept apart so that right-to-left text cannot reorder the words around it.
function named(name) {
  return element("bdi", {}, name);
}

function thousands(count) {
  return count.toLocaleString("en");
}

function counted(count, noun) {
  return `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function readJson(id) {
  return JSON.parse(document.getElementById(id).textContent);
}
