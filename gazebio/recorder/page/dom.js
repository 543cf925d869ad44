// Helpers for the page's sections and events. Text from the server is only ever assigned to `textContent`.

let isFrozen = false;

export const getElement = (id) => document.getElementById(id);

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

export const waitForEvent = (target, type) =>
  new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Show only the section `id`, and return it. After a `final` section, no other is shown. */
export function showSection(id, { final = false } = {}) {
  const section = getElement(id);
  if (!isFrozen) {
    isFrozen = final;
    for (const other of document.querySelectorAll("section")) other.hidden = other !== section;
    section.querySelector("[data-focus]")?.focus();
  }
  return section;
}

/** Resolve with the value of the button that submits the form in `section`. */
export async function waitForSubmit(section) {
  const event = await waitForEvent(section, "submit");
  return event.submitter?.value;
}
