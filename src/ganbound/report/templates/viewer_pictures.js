// The viewer's pictures, as canvases at their own resolution. `viewer.js` follows in the same module.
const { layers, images, heatColors } = JSON.parse(document.getElementById("viewer-data").textContent);

// A layer is the input, the true output or a candidate.
function getPictureUri(image, layer) {
  return layer.key ? image.outputs[layer.key] : image[layer.id];
}

function createContext(width, height) {
  return new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
}

function drawStretched(source, width, height) {
  const context = createContext(width, height);
  context.imageSmoothingEnabled = false;
  context.drawImage(source, 0, 0, width, height);
  return context;
}

// Resolves to a 2D context, or to null if the page has no such picture.
async function decodePicture(image, layer) {
  const uri = getPictureUri(image, layer);
  if (!uri) return null;
  const element = Object.assign(new Image(), { src: uri });
  await element.decode();
  return drawStretched(element, element.width, element.height);
}

// Returns the mean absolute difference over the channels: as a picture in which `range` is the
// brightest colour, for each of its pixels in 8-bit levels, and as a mean from 0 to 1.
function computeDifference(first, second, range) {
  const width = Math.max(first.canvas.width, second.canvas.width);
  const height = Math.max(first.canvas.height, second.canvas.height);
  const [a, b] = [first, second].map(({ canvas }) => drawStretched(canvas, width, height).getImageData(0, 0, width, height).data);
  const levels = new Float32Array(width * height);
  const colors = new ImageData(width, height);
  colors.data.fill(255);
  for (let pixel = 0; pixel < levels.length; pixel++) {
    let sum = 0;
    for (let index = 4 * pixel; index < 4 * pixel + 3; index++) sum += Math.abs(a[index] - b[index]);
    levels[pixel] = sum / 3;
    colors.data.set(heatColors[Math.min(255, Math.round(levels[pixel] / range))], 4 * pixel);
  }
  const picture = createContext(width, height);
  picture.putImageData(colors, 0, 0);
  return { picture, levels, mean: levels.reduce((sum, level) => sum + level) / levels.length / 255 };
}

// `x` and `y` are fractions of the picture's width and height.
function formatPixel({ picture, levels }, x, y) {
  const { width, height } = picture.canvas;
  const [column, row] = [Math.floor(x * width), Math.floor(y * height)];
  if (levels) return (levels[row * width + column] / 255).toFixed(3);
  const [red, green, blue] = picture.getImageData(column, row, 1, 1).data;
  return red === green && red === blue ? `${red}` : `${red} ${green} ${blue}`;
}
