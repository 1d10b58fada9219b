const element = id => document.getElementById(id);
const stage = element("stage"), picture = element("picture");
// 0 while the picture is fitted to the stage.
let scale = 0, dragged = 0;

const fitted = () => Math.min(stage.offsetWidth / picture.naturalWidth, stage.offsetHeight / picture.naturalHeight);

// The point of the picture at (x, y) in the window stays there.
function setScale(next, x = 0, y = 0) {
  const old = picture.getBoundingClientRect(), factor = next / (scale || fitted());
  const [across, down] = [x - old.x - old.width / 2, y - old.y - old.height / 2].map(offset => offset * factor);
  scale = next;
  picture.style.cssText = scale ? `width: ${scale * picture.naturalWidth}px; height: ${scale * picture.naturalHeight}px` : "";
  element("zoom").lastChild.textContent = scale ? `${Math.round(100 * scale)}%` : "Zoom";
  const box = picture.getBoundingClientRect();
  if (scale) stage.scrollBy(box.x + box.width / 2 + across - x, box.y + box.height / 2 + down - y);
}

function zoom(x, y) {
  const fit = fitted(), scales = fit < 0.25 ? [Math.sqrt(fit), 1, 3] : fit < 0.75 ? [1, 3] : [3 * fit];
  setScale(scales.find(one => one > 1.2 * scale) ?? 0, x, y);
}

element("zoom").onclick = () => {
  const box = stage.getBoundingClientRect();
  zoom(box.x + box.width / 2, box.y + box.height / 2);
};
picture.onpointerdown = () => { dragged = 0; };
picture.onpointermove = event => {
  if (event.pointerType !== "mouse" || event.buttons !== 1) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  stage.scrollBy(-event.movementX, -event.movementY);
};
picture.onclick = event => { if (dragged < 5) zoom(event.clientX, event.clientY); };
