// An answer is a class's index, NONE or SKIPPED.
const NONE = "none of these", SKIPPED = "skipped";
// A second tap within so many milliseconds is a slip.
const DOUBLE_TAP = 350;
const main = document.querySelector("main"), dialog = document.querySelector("dialog"), search = element("search");
const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));
// A browser breaks a line at no underscore or slash.
function addName(parent, text) {
  const bdi = add(parent, "bdi");
  for (const piece of text.split(/(?<=[_/])/)) bdi.append(piece, document.createElement("wbr"));
}
const words = answer => classes[answer]?.shown ?? answer;
let answers = new Map(), next = null, shown = null, done = false, over = false;

// Nothing else is answered until the `work` is done and its image can be seen.
async function busy(work, pause = 0) {
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  await Promise.all([work().catch(error => say(error.message, true)), new Promise(go => setTimeout(go, pause))]);
  main.ariaBusy = "false";
}

function say(text, fault = false) {
  Object.assign(element("note"), {textContent: text, className: fault ? "fault" : ""});
}

async function take(state, image = state.next) {
  [answers, next] = [new Map(state.answers), state.next];
  await show(image);
  watch();
}

async function show(image) {
  shown = image;
  const earlier = answers.get(image), place = [...answers.keys(), next].indexOf(image), none = image === null;
  element("place").textContent = none ? "No more images" : `Image ${(own ? image : place) + 1}${own ? ` of ${own.cells.length}` : ""}`;
  const hint = keys ? "Which class is this?" : "Which class is this? Type a few letters, and Enter takes the marked one.";
  say(earlier === undefined ? (none ? "" : hint) : `Your answer was: ${words(earlier)}. Choose another to change it.`);
  picture.hidden = element("zoom").hidden = none;
  Object.assign(element("end"), {hidden: !none, textContent: keeper.end});
  for (const [answer, button] of buttons) Object.assign(button, {disabled: none, ariaPressed: answer === earlier});
  element("back").disabled = !place;
  element("forward").disabled = image === next;
  element("list").disabled = !answers.size;
  find(search.value = "");
  if (none) return;
  picture.src = keeper.picture(image);
  await picture.decode().catch(() => { throw new Error("This image cannot be shown. Reload the page, or skip it."); });
  setScale(0);
}

function answer(chosen, event) {
  // A button that kept the focus would answer again at the next Space.
  if (event.detail) event.currentTarget.blur();
  if (event.detail > 1) return;
  busy(async () => {
    const image = shown;
    await take(await keeper.put(image, chosen, answers.get(image) ?? null));
    if (answers.get(image) === chosen) say(`Last answer: ${words(chosen)}.`);
    else say(`Another tab had answered: ${words(answers.get(image))}. That was kept. Change it under Answers.`, true);
  }, event.detail ? DOUBLE_TAP : 0);
}

// The standing is slower than an answer, so only one is asked for at a time.
let watching = 0;
async function watch() {
  if (watching++) return;
  for (let seen = 0; seen < watching && !over;) {
    seen = watching;
    const standing = await Promise.resolve(keeper.standing()).catch(() => null);
    if (standing && !over) tell(standing);
  }
  watching = 0;
}

function tell(standing) {
  const box = element("standing");
  [box.className, box.firstChild.textContent, box.lastChild.textContent] = [standing.tone, standing.headline, standing.step];
  element("finish").classList.toggle("due", done = !!standing.done);
}

const step = by => busy(async () => {
  const order = [...answers.keys(), next];
  await show(order[order.indexOf(shown) + by]);
});

async function list() {
  await take(await keeper.load());
  element("answers").replaceChildren();
  for (const [image, chosen] of [...answers].reverse()) {
    const button = add(element("answers"), "button", {onclick: () => { dialog.close(); busy(() => show(image), DOUBLE_TAP); }});
    add(button, "img", {loading: "lazy", alt: "", src: keeper.picture(image, true)});
    addName(button, words(chosen));
  }
  dialog.showModal();
}

// Finding a class: the very name, then those that begin so, then those whose words do, then the rest.
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_]+/g, " ").trim();
const names = classes.map(one => plain(one.shown));
let found = [], marked = -1;

function find(text) {
  const typed = plain(text), parts = typed.split(" ");
  const rank = index => [classes[index].shown === text, names[index] === typed, names[index].startsWith(typed),
    parts.every(part => ` ${names[index]}`.includes(` ${part}`)), true].indexOf(true);
  found = [...names.keys()].filter(index => parts.every(part => names[index].includes(part)));
  if (typed) found.sort((one, other) => rank(one) - rank(other));
  if (search.hidden && element("classes").children.length) return;
  element("classes").replaceChildren(...found.map(index => buttons.get(index)));
  if (!found.length) add(element("classes"), "p", {textContent: "No class has that."});
  element("classes").scrollTop = 0;
  mark(typed ? 0 : -1);
}

function mark(at) {
  marked = Math.min(at, found.length - 1);
  for (const [index, button] of buttons) button.classList.toggle("found", index === found[marked]);
  buttons.get(found[marked])?.scrollIntoView({block: "nearest"});
}

// Classes such as 0 to 9 are their own keys. Other numbers get none, or else the key 1 might mean the class 0.
const single = names.every(name => /^[a-z0-9]$/.test(name)) && new Set(names).size === names.length;
const keys = single ? names : names.length <= 10 && !names.some(name => /^-?\d+$/.test(name)) ? "1234567890" : "";
const buttons = new Map([[NONE, element("none")], [SKIPPED, element("skip")]]);
const shortcuts = new Map([["arrowleft", element("back")], ["arrowright", element("forward")]]);
search.hidden = !!keys;
if (keys) shortcuts.set("backspace", element("back"));
for (const button of [element("none"), element("skip"), element("zoom")]) {
  const key = button.firstChild.textContent;
  if (!keys && names.some(name => name.startsWith(key))) button.firstChild.hidden = true;
  else shortcuts.set(key, button);
}
classes.forEach(({shown}, index) => {
  const button = Object.assign(document.createElement("button"), {tabIndex: keys ? 0 : -1});
  if (keys && !single) add(button, "kbd", {textContent: keys[index]});
  if (keys) shortcuts.set(keys[index], button);
  addName(button, shown);
  buttons.set(index, button);
});
find("");

for (const [chosen, button] of buttons) button.onclick = event => answer(chosen, event);
search.oninput = () => find(search.value);
element("back").onclick = () => step(-1);
element("forward").onclick = () => step(1);
element("list").onclick = () => busy(list);
element("finish").onclick = () => keeper.finish(done, ending => { main.classList.toggle("finished", over = true); tell(ending); });

const PANS = {arrowleft: [-80, 0], arrowright: [80, 0], arrowup: [0, -80], arrowdown: [0, 80]};
document.onkeydown = event => {
  const key = event.key.toLowerCase(), typing = search.value !== "", onButton = event.target.matches("button");
  if (dialog.open || over || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "escape") {
    if (typing) find(search.value = ""); else setScale(0);
  } else if (scale && !typing && key in PANS) stage.scrollBy(...PANS[key]);
  else if (!keys && (key === "arrowdown" || key === "arrowup")) {
    search.focus();
    mark(Math.max(0, marked + (key === "arrowdown" ? 1 : -1)));
  } else if (event.repeat && (key === "enter" || (!typing && shortcuts.has(key)))) {
    // A held key would label images that nobody has seen.
  } else if (key === "enter" && !onButton) buttons.get(found[marked])?.click();
  else if (!typing && shortcuts.has(key)) shortcuts.get(key).click();
  else {
    if (!keys && key.length === 1 && key !== " ") search.focus();
    return;
  }
  event.preventDefault();
};
main.ariaBusy = "false";
busy(async () => take(await keeper.load()));
