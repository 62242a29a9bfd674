// One gesture does one thing. The first half of a double click may scroll the page or open a dialog, so the second
// half would land on a control that the user never aimed at. A held key would press a button again and again.

const DOUBLE_TAP = { ms: 400, pixels: 16 }; // for touch screens that do not count their clicks

// Only a control marked `data-repeats` takes a second click. `onIgnored` hears of the others.
function ignoreRepeatedPresses(onIgnored = () => {}) {
  let first = null;

  function isSecondClick(event) {
    if (!first) return false;
    const distance = Math.hypot(event.clientX - first.x, event.clientY - first.y);
    return event.detail > 1 || (distance < DOUBLE_TAP.pixels && Math.abs(Date.now() - first.time) < DOUBLE_TAP.ms);
  }

  function filterClick(event) {
    if (!event.detail) return; // from the keyboard
    const repeatable = event.target.closest("[data-repeats]");
    if (isSecondClick(event) && !(repeatable && repeatable === first.repeatable)) {
      event.preventDefault();
      event.stopPropagation();
      onIgnored(event.target);
    } else {
      first = { x: event.clientX, y: event.clientY, time: Date.now(), repeatable };
    }
  }

  function filterKey(event) {
    if (event.repeat && event.target.matches("button:not([data-repeats])") && ["Enter", " "].includes(event.key)) {
      event.preventDefault();
    }
  }

  addEventListener("click", filterClick, { capture: true });
  addEventListener("keydown", filterKey, { capture: true });
}
