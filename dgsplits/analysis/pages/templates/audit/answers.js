// Where the answers are kept. Each has a key of its own and is read afresh, so one tab cannot erase another's.

class Answers {
  #prefix;
  #places;
  #refused = new Map(); // what the browser would not store, which lasts only as long as this tab

  constructor(sampleKey, imageCount) {
    this.#places = Array.from({ length: imageCount }, (_, place) => place);
    this.#prefix = `dgsplits-audit/${sampleKey}/`;
    this.#write("probe", "1");
  }

  get areRemembered() {
    return this.#refused.size === 0;
  }

  // Those who have an answer. One who has none is only a number that was given out.
  get labellers() {
    const numbers = Array.from({ length: this.#highestLabeller }, (_, index) => index + 1);
    return numbers.filter((labeller) => this.#places.some((place) => this.verdict(labeller, place)));
  }

  // Whoever last answered or was handed the page, even if they have no answer yet.
  get latestLabeller() {
    return Number(this.#read("latest") ?? 1);
  }

  set latestLabeller(labeller) {
    this.#write("latest", String(labeller));
  }

  hasLabeller(number) {
    return Number.isInteger(number) && number >= 1 && number <= this.#highestLabeller;
  }

  // A number is never given out twice, since another tab may be about to answer under it.
  addLabeller() {
    const labeller = this.#highestLabeller + 1;
    this.#write("labellers", String(labeller));
    return labeller;
  }

  verdict(labeller, place) {
    return this.#read(`${labeller}/${place}`);
  }

  // The answered places, the latest last. Answers that were stored without a time come first.
  inOrderAnswered(labeller) {
    const time = (place) => Number(this.#read(`${labeller}/${place}/time`));
    return this.#places.filter((place) => this.verdict(labeller, place)).sort((one, other) => time(one) - time(other));
  }

  // A verdict of null clears the answer.
  setVerdict(labeller, place, verdict) {
    this.#write(`${labeller}/${place}`, verdict);
    this.#write(`${labeller}/${place}/time`, verdict && String(Date.now()));
    this.latestLabeller = labeller;
  }

  get #highestLabeller() {
    return Number(this.#read("labellers") ?? 1);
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
