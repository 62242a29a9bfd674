// The audit page: one image at a time, an overview of them all, and the file of verdicts.

const SHORTEST_LOOK_MS = 250;
const VERDICT_KEYS = new Map([["r", "right"], ["w", "wrong"], ["u", "unsure"]]);

const { config, items, key } = readJson("data");
const answers = new Answers(key);
const byId = (id) => document.getElementById(id);
const overview = items.map((_, index) => element("button", { click: () => goTo(index) }));

let labeller = 1;
let place = 0;
let lastAnswerTime = -Infinity;
let hasUnsavedAnswers = false;

function verdicts() {
  return items.map((_, index) => answers.verdict(labeller, index));
}

// The first unanswered image from `start` on, going round to those that were skipped. -1 if there is none.
function unansweredFrom(start) {
  const given = verdicts();
  const ahead = given.indexOf(null, start);
  return ahead >= 0 ? ahead : given.indexOf(null);
}

function show() {
  const given = verdicts();
  const left = given.filter((verdict) => verdict === null).length;
  const item = items[place];
  const progress = left ? `${thousands(items.length - left)} answered, ${thousands(left)} to go` : "all answered";
  byId("place").textContent = `Labeller ${labeller} · image ${place + 1} of ${items.length} · ${progress}`;
  byId("question").replaceChildren("Is “", named(item.label), "” the right label?");
  byId("picture").src = item.picture;
  byId("progress").textContent = left
    ? "Choose a number to go to that image. The white ones have no answer yet."
    : "Every image has an answer. Save the verdicts to use them.";
  byId("remembered").hidden = !answers.areRemembered;
  byId("forgotten").hidden = answers.areRemembered;
  for (const button of document.querySelectorAll(".question [data-verdict]")) {
    button.setAttribute("aria-pressed", button.dataset.verdict === given[place]);
  }
  showOverview(given);
  showLabellers();
}

function showOverview(given) {
  overview.forEach((button, index) => {
    const verdict = given[index];
    const text = verdict ? `${index + 1} ${verdict[0].toUpperCase()}` : `${index + 1}`;
    button.setAttribute("aria-current", index === place);
    if (button.textContent === text) return;
    button.textContent = text;
    button.setAttribute("aria-label", `Image ${index + 1}: ${verdict ?? "unanswered"}`);
    if (verdict) button.dataset.verdict = verdict;
    else delete button.dataset.verdict;
  });
}

function showLabellers() {
  const menu = byId("labeller");
  while (menu.length < answers.labellerCount) menu.add(new Option(`Labeller ${menu.length + 1}`, menu.length + 1));
  menu.value = labeller;
}

function say(message) {
  byId("status").textContent = message;
}

function goTo(index) {
  place = Math.min(Math.max(index, 0), items.length - 1);
  say("");
  show();
  byId("question").scrollIntoView({ block: "nearest" });
}

function goToUnanswered() {
  const next = unansweredFrom(place + 1);
  goTo(next >= 0 ? next : place);
  if (next < 0) say("Every image has an answer.");
}

function answer(verdict, isRepeatedClick) {
  if (isRepeatedClick || Math.abs(Date.now() - lastAnswerTime) < SHORTEST_LOOK_MS) {
    say("That looked like a double press, so this image has not been marked.");
    return;
  }
  const answered = place;
  const earlier = answers.verdict(labeller, answered);
  lastAnswerTime = Date.now();
  hasUnsavedAnswers = true;
  answers.setVerdict(labeller, answered, verdict);
  goToUnanswered();
  const next = unansweredFrom(0) < 0 ? " That was the last one: press S to save." : "";
  const replaced = earlier && earlier !== verdict ? ` That replaces the answer “${earlier}”.` : "";
  say(`You marked image ${answered + 1} ${verdict}.${replaced}${next}`);
}

function clearAnswer() {
  answers.setVerdict(labeller, place, null);
  hasUnsavedAnswers = true;
  show();
  say(`Image ${place + 1} has no answer now.`);
}

// Unanswered images are written too, so that the file names every interval of the sample.
function save() {
  const given = verdicts();
  const count = given.filter(Boolean).length;
  if (!count) {
    say("There is no answer to save yet.");
    return;
  }
  const lines = items.map(({ id, low, high }, index) => JSON.stringify({ config, id, verdict: given[index], low, high }));
  const file = new Blob([lines.join("\n"), "\n"], { type: "application/jsonl" });
  const name = labeller === 1 ? "verdicts.jsonl" : `verdicts-${labeller}.jsonl`;
  element("a", { href: URL.createObjectURL(file), download: name }).click();
  hasUnsavedAnswers = false;
  say(`Downloading ${counted(count, "answer")} as ${name}.`);
}

// The address holds the labeller, so that a tab keeps its own when it is reloaded.
function switchTo(number) {
  labeller = number;
  location.replace(`#${labeller}`);
  goTo(unansweredFrom(0));
}

function press(pressed, isRepeatedClick = false) {
  if (VERDICT_KEYS.has(pressed)) answer(VERDICT_KEYS.get(pressed), isRepeatedClick);
  else if (pressed === "arrowleft") goTo(place - 1);
  else if (pressed === "arrowright") goTo(place + 1);
  else if (pressed === "n") goToUnanswered();
  else if (pressed === "c") clearAnswer();
  else if (pressed === "s" && !isRepeatedClick) save();
}

document.addEventListener("keydown", (event) => {
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  const movesInMenu = event.target === byId("labeller") && event.key.startsWith("Arrow");
  if (!isShortcut && !movesInMenu && !event.repeat) press(event.key.toLowerCase());
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.addEventListener("click", (event) => press(button.dataset.key, event.detail > 1));
}
byId("labeller").addEventListener("change", (event) => switchTo(Number(event.target.value)));
byId("new-labeller").addEventListener("click", (event) => {
  if (event.detail > 1) return;
  switchTo(answers.addLabeller());
  say(`Labeller ${labeller} starts afresh. The earlier answers are kept apart.`);
});
addEventListener("storage", show);
addEventListener("beforeunload", (event) => {
  if (hasUnsavedAnswers && !answers.areRemembered) event.preventDefault();
});

byId("overview").append(...overview);
const inAddress = Number(location.hash.slice(1));
const isKnown = Number.isInteger(inAddress) && inAddress >= 1 && inAddress <= answers.labellerCount;
switchTo(isKnown ? inAddress : answers.labellerCount);
