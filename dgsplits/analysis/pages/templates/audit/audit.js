// The audit page: one image at a time, an overview of them all, and the file of verdicts.

const SHORTEST_LOOK_MS = 250;
const VERDICT_KEYS = new Map([["r", "right"], ["w", "wrong"], ["u", "unsure"]]);
const FINISHED = -1; // the place after the last answer, where there is no image for a stray key to mark

const { config, items, key } = readJson("data");
// Chromium may give a local file that asks too early a storage that it shares with no tab, and forgets. Any answer from
// the browser's own process shows that it is ready.
await navigator.storage?.estimate().catch(() => {});
const answers = new Answers(key, items.length);
const byId = (id) => document.getElementById(id);
const overview = items.map((_, index) => element("button", { click: () => goTo(index) }));
const unsavedLabellers = new Set();

let labeller = 1;
let place = 0;
let trail = []; // the places that Back returns to, the latest last
let wasUnanswered = true; // this image, when this tab last showed it
let lastAdvanceTime = -Infinity; // when the page last moved on by itself

function verdicts() {
  return items.map((_, index) => answers.verdict(labeller, index));
}

// The first unanswered image from `start` on, going round to those that were skipped.
function unansweredFrom(start) {
  const given = verdicts();
  return [given.indexOf(null, start), given.indexOf(null)].find((index) => index >= 0) ?? FINISHED;
}

function show() {
  const given = verdicts();
  const left = given.filter((verdict) => verdict === null).length;
  const progress = left ? `${thousands(items.length - left)} answered, ${thousands(left)} to go` : "all answered";
  const image = place === FINISHED ? [] : [`image ${place + 1} of ${items.length}`];
  wasUnanswered = !given[place];
  byId("place").textContent = [`Labeller ${labeller}`, ...image, progress].join(" · ");
  byId("progress").textContent = `Choose a number to go to that image.${left ? " The white ones have no answer yet." : ""}`;
  byId("remembered").hidden = !answers.areRemembered;
  byId("forgotten").hidden = answers.areRemembered;
  showQuestion(items[place], given[place]);
  showOverview(given);
  showLabellers();
}

function showQuestion(item, verdict) {
  const question = item ? ["Is “", named(item.label), "” the right label?"] : ["Every image has an answer."];
  byId("question").replaceChildren(...question);
  byId("finished").hidden = Boolean(item);
  byId("picture").hidden = !item;
  if (item) byId("picture").src = item.picture;
  for (const button of document.querySelectorAll(".question [data-verdict]")) {
    button.setAttribute("aria-pressed", button.dataset.verdict === verdict);
    button.disabled = !item;
  }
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
  const numbers = [...new Set([1, labeller, ...answers.labellers])].sort((one, other) => one - other);
  byId("labeller").replaceChildren(...numbers.map((number) => new Option(`Labeller ${number}`, number)));
  byId("labeller").value = labeller;
}

function say(message) {
  byId("status").textContent = message;
}

function arriveAt(index) {
  place = index;
  say("");
  show();
  byId("question").scrollIntoView({ block: "nearest" });
}

function goTo(index) {
  if (place !== index && place !== FINISHED) trail.push(place);
  arriveAt(index);
}

function goBack() {
  while (trail.at(-1) === place) trail.pop();
  if (trail.length) arriveAt(trail.pop());
  else say("There is no image to go back to.");
}

function goToUnanswered() {
  goTo(unansweredFrom(place + 1));
}

// Skipping an open question leads to another, so that the next answer replaces none. Otherwise, this leafs through.
function goForward() {
  if (place === FINISHED) return;
  if (wasUnanswered || place === items.length - 1) goToUnanswered();
  else goTo(place + 1);
}

// Returns whether this tab had to move, since another answered its question or opened one again.
function followOtherTabs() {
  const isOvertaken = place === FINISHED ? unansweredFrom(0) !== FINISHED : wasUnanswered && verdicts()[place] !== null;
  if (isOvertaken) {
    lastAdvanceTime = Date.now();
    goToUnanswered();
    say("The answers changed in another tab, so this one has moved on.");
  } else {
    show();
  }
  return isOvertaken;
}

function sayIgnored() {
  say("That looked like a double press, so this image has not been marked.");
}

function mayChangeAnswer() {
  if (followOtherTabs() || place === FINISHED) return false;
  const isTooSoon = Math.abs(Date.now() - lastAdvanceTime) < SHORTEST_LOOK_MS;
  if (isTooSoon) sayIgnored();
  return !isTooSoon;
}

// Returns the verdict that it replaces.
function setAnswer(verdict) {
  const earlier = answers.verdict(labeller, place);
  answers.setVerdict(labeller, place, verdict);
  unsavedLabellers.add(labeller);
  return earlier;
}

function answer(verdict) {
  if (!mayChangeAnswer()) return;
  const answered = place;
  const earlier = setAnswer(verdict);
  lastAdvanceTime = Date.now();
  goToUnanswered();
  const replaced = earlier && earlier !== verdict ? ` That replaces the answer “${earlier}”.` : "";
  say(`You marked image ${answered + 1} ${verdict}.${replaced}`);
}

function clearAnswer() {
  if (!mayChangeAnswer()) return;
  const earlier = setAnswer(null);
  show();
  say(`Image ${place + 1} has no answer now.${earlier ? ` It was marked ${earlier}.` : ""}`);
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
  unsavedLabellers.delete(labeller);
  say(`Downloading ${counted(count, "answer")} as ${name}.`);
}

// A tab keeps its labeller when it is reloaded. The address does not hold them, as a bookmark would bring them back.
function switchTo(number) {
  labeller = number;
  history.replaceState({ labeller }, "");
  trail = answers.inOrderAnswered(labeller);
  arriveAt(unansweredFrom(0));
}

// The focus leaves the control, or a stray Space or arrow would choose yet another labeller.
function handOverTo(number) {
  answers.latestLabeller = number;
  switchTo(number);
  byId("question").focus();
}

function press(pressed) {
  if (VERDICT_KEYS.has(pressed)) answer(VERDICT_KEYS.get(pressed));
  else if (pressed === "arrowleft") goBack();
  else if (pressed === "arrowright") goForward();
  else if (pressed === "n") goToUnanswered();
  else if (pressed === "c") clearAnswer();
  else if (pressed === "s") save();
}

ignoreRepeatedPresses((target) => {
  if (target.closest(".question [data-verdict]") && place !== FINISHED && wasUnanswered) sayIgnored();
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (["ArrowLeft", "ArrowRight"].includes(event.key)) event.preventDefault(); // the menu would change the labeller
  if (!event.repeat) press(event.key.toLowerCase());
});
// A clicked button must not keep the focus, or Space and Enter would press it again on the next image.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.addEventListener("click", () => press(button.dataset.key));
}
byId("labeller").addEventListener("change", (event) => handOverTo(Number(event.target.value)));
byId("new-labeller").addEventListener("click", () => {
  handOverTo(answers.addLabeller());
  say(`Labeller ${labeller} starts afresh. The earlier answers are kept apart.`);
});
addEventListener("storage", followOtherTabs);
addEventListener("pageshow", followOtherTabs);
addEventListener("beforeunload", (event) => {
  if (unsavedLabellers.size && !answers.areRemembered) event.preventDefault();
});

byId("overview").append(...overview);
switchTo(answers.hasLabeller(history.state?.labeller) ? history.state.labeller : answers.latestLabeller);
