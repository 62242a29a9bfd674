// Each open dialog has an entry in the browser's history, so that Back shuts it and stays in the report.

class Dialogs {
  #all = [...document.querySelectorAll("dialog")]; // each opens over those before it
  #isRewinding = false;

  constructor() {
    for (const dialog of this.#all) {
      dialog.addEventListener("close", () => this.#matchHistory());
      dialog.addEventListener("click", (event) => {
        if (event.target === dialog && isOutside(event, dialog)) dialog.close();
      });
    }
    addEventListener("popstate", () => {
      if (!this.#isRewinding) for (const dialog of this.#all.slice(this.#depthInHistory).reverse()) dialog.close();
      this.#isRewinding = false;
      this.#matchHistory();
    });
    this.#matchHistory();
  }

  show(dialog) {
    dialog.showModal();
    this.#matchHistory();
  }

  get #depthInHistory() {
    return history.state?.dialogs ?? 0;
  }

  // A rewind takes a moment, and a second one that began meanwhile would go too far.
  #matchHistory() {
    if (this.#isRewinding) return;
    const open = this.#all.filter((dialog) => dialog.open).length;
    while (this.#depthInHistory < open) history.pushState({ dialogs: this.#depthInHistory + 1 }, "");
    this.#isRewinding = this.#depthInHistory > open;
    if (this.#isRewinding) history.go(open - this.#depthInHistory);
  }
}

function isOutside({ clientX, clientY }, box) {
  const { left, right, top, bottom } = box.getBoundingClientRect();
  return clientX < left || clientX > right || clientY < top || clientY > bottom;
}
