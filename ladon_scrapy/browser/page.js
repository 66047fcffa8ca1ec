// Runs in each document before the page's own scripts. visit.py calls what it defines.
(() => {
  if (window !== top) return;

  const LONGEST_AWAITED_TIMER = 1000;
  const TIMER_BUDGET = 2000; // for one step, since a clock's timers never end
  const POLL = 20;
  const MOST_SCREENS = 200; // for one scroll
  const FOOTER_SCREENS = 4;

  const { setTimeout, clearTimeout, requestAnimationFrame, requestIdleCallback, Promise } = window;
  const now = performance.now.bind(performance);
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const frame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const idle = () => new Promise((resolve) => requestIdleCallback(resolve, { timeout: 200 }));

  const timers = new Set();
  const heightsBefore = new WeakMap();
  let cookiesWritten = "";
  let timerBudget = TIMER_BUDGET;
  let leavingSince = -Infinity;
  let scriptError = "";
  let sizeBefore = null;

  window.setTimeout = (callback, delay, ...args) => {
    if (typeof callback !== "function" || delay > LONGEST_AWAITED_TIMER) {
      return setTimeout(callback, delay, ...args);
    }
    const id = setTimeout(() => {
      timers.delete(id);
      callback.apply(window, args);
    }, delay);
    timers.add(id);
    return id;
  };
  window.clearTimeout = window.clearInterval = (id) => {
    timers.delete(id);
    clearTimeout(id);
  };
  window.open = () => null;

  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  Object.defineProperty(Document.prototype, "cookie", {
    ...cookie,
    set(line) {
      cookiesWritten += `${line}\n`;
      cookie.set.call(this, line);
    },
  });

  addEventListener("error", (event) => (scriptError ||= `${event.message}`));
  addEventListener("unhandledrejection", ({ reason }) => {
    // A request that has failed is judged by what it was for. Many a tracker does not catch this.
    if (String(reason) !== "TypeError: Failed to fetch") scriptError ||= String(reason);
  });
  // The request of a navigation is announced by another process, and so may be announced late.
  addEventListener("beforeunload", () => (leavingSince = now()));

  async function until(condition, ms = Infinity) {
    const end = now() + ms;
    while (!condition()) {
      if (now() >= end) return false;
      await sleep(POLL);
    }
    return true;
  }

  const elements = () => [...document.querySelectorAll("*")];
  const scrollers = () =>
    elements().filter(
      (element) =>
        element === document.scrollingElement ||
        (element.scrollHeight > element.clientHeight &&
          /auto|scroll/.test(getComputedStyle(element).overflowY)),
    );
  // A list that recycles its rows grows only in height.
  const size = () => [
    elements().length,
    document.documentElement.textContent.length,
    scrollers().reduce((sum, element) => sum + element.scrollHeight, 0),
  ];

  // A copy in which web components hold what they show, in a document that runs and loads nothing.
  function flattened(node, inert) {
    const copy = inert.importNode(node, node.localName === "template");
    const slotted = node.localName === "slot" ? node.assignedNodes?.() : null;
    for (const child of slotted?.length ? slotted : (node.shadowRoot ?? node).childNodes) {
      copy.appendChild(flattened(child, inert));
    }
    return copy;
  }

  const steps = {
    isSelector(css) {
      try {
        document.createDocumentFragment().querySelector(css);
        return true;
      } catch {
        return false;
      }
    },

    loaded: () => until(() => document.readyState === "complete"),

    // Resolves when the page has nothing more to do, unless a response gives it more.
    async quiet() {
      await steps.loaded();
      let isBusy;
      do {
        const started = now();
        await until(() => !timers.size, timerBudget);
        await frame();
        isBusy = (await idle()).didTimeout; // as while a framework draws in slices
        timerBudget -= now() - started;
      } while ((isBusy || timers.size) && timerBudget > 0);
      await until(() => now() - leavingSince > 500);
    },

    matched: (css) => until(() => document.querySelector(css)),

    mark() {
      sizeBefore = size();
      timerBudget = TIMER_BUDGET;
    },

    grown: (ms) => until(() => !sizeBefore || size().some((n, i) => n > sizeBefore[i]), ms),

    // A screen at a time, and from above the last scroll's end, because what loads more may sit
    // above a long footer.
    async scroll() {
      const all = scrollers();
      for (const element of all) {
        const footer = (heightsBefore.get(element) ?? 0) - FOOTER_SCREENS * element.clientHeight;
        element.scrollTo({ top: Math.min(element.scrollTop, footer), behavior: "instant" });
        heightsBefore.set(element, element.scrollHeight);
      }
      for (let screen = 0; screen < MOST_SCREENS; screen++) {
        await frame();
        await sleep(0); // observers learn of a frame after it
        const moved = all.filter((element) => {
          const before = element.scrollTop;
          element.scrollBy({ top: element.clientHeight, behavior: "instant" });
          return element.scrollTop > before;
        });
        if (!moved.length) break;
      }
      // With no images, the page may be too short to scroll.
      document.dispatchEvent(new Event("scroll", { bubbles: true }));
    },

    click(css) {
      const target = [...document.querySelectorAll(css)].find((each) => each.checkVisibility());
      for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        const Kind = type.startsWith("mouse") ? MouseEvent : PointerEvent;
        target?.dispatchEvent(new Kind(type, { bubbles: true, cancelable: true, composed: true }));
      }
      return Boolean(target);
    },

    read(longest) {
      for (const unseen of document.querySelectorAll("noscript")) unseen.remove();
      let root = document.documentElement;
      if (elements().some((element) => element.shadowRoot)) {
        root = flattened(root, document.implementation.createHTMLDocument());
      }
      const doctype = document.doctype ? `<!DOCTYPE ${document.doctype.name}>` : "";
      const html = doctype + (root?.outerHTML ?? "");
      if (html.length > longest) return null;
      return [html.toWellFormed(), location.href, scriptError, cookiesWritten];
    },

    // Ends the page's timers, requests and listeners, at far less cost than loading a blank one.
    end() {
      for (let id = setTimeout(() => {}); id > 0; id--) clearTimeout(id);
      window.setTimeout = window.setInterval = window.requestAnimationFrame = () => 0;
      document.open();
      stop();
      sessionStorage.clear();
      window.name = "";
    },
  };
  Object.defineProperty(window, "__ladon", { value: Object.freeze(steps) });
})();
