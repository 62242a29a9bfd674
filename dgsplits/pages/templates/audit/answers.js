// Where the answers are kept. Each has a key of its own and is read afresh, so one tab cannot erase another's.

class Answers {
  #prefix;
  #refused = new Map(); // what the browser would not store, which lasts only as long as this tab

  constructor(sampleKey) {
    this.#prefix = `dgsplits-audit/${sampleKey}/`;
    this.#write("probe", "1");
  }

  get areRemembered() {
    return this.#refused.size === 0;
  }

  get labellerCount() {
    return Number(this.#read("labellers") ?? 1);
  }

  addLabeller() {
    const labeller = this.labellerCount + 1;
    this.#write("labellers", String(labeller));
    return labeller;
  }

  verdict(labeller, place) {
    return this.#read(`${labeller}/${place}`);
  }

  // A verdict of null clears the answer.
  setVerdict(labeller, place, verdict) {
    this.#write(`${labeller}/${place}`, verdict);
  }

  #read(name) {
    if (this.#refused.has(name)) return this.#refused.get(name);
    try {
      return localStorage.getItem(this.#prefix + name);
    } catch {
      return null;
    }
  }

  #write(name, value) {
    try {
      if (value === null) localStorage.removeItem(this.#prefix + name);
      else localStorage.setItem(this.#prefix + name, value);
      this.#refused.delete(name);
    } catch {
      this.#refused.set(name, value);
    }
  }
}
