// Placing the points' numbers so that none covers a marker or another number. All is in pixels.

const MOST_LABELS = 40, SAME_PLACE = 6;
const LETTER_WIDTH = 7.5, LINE_HEIGHT = 14, MARKER_RADIUS = 11;
// Below and to the left comes first, because no point lies on that side of the front.
const SIDES = [[-1, 1], [1, -1], [-1, 0], [0, 1], [1, 1], [-1, -1], [1, 0], [0, -1]];

const overlap = (a, b) =>
  Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;

const inSamePlace = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) <= SAME_PLACE;

// One for each place, with the number of its first marker and a count of the others.
function labelsOf(markers) {
  const labels = [];
  for (let left = markers; left.length && labels.length < MOST_LABELS;) {
    const [first] = left, others = markers.filter((each) => inSamePlace(each, first)).length - 1;
    labels.push({ ...first, text: `#${first.number}${others ? ` +${others}` : ""}` });
    left = left.filter((each) => !inSamePlace(each, first));
  }
  return labels;
}

// The labels that find room, each with its `shift` from its marker. Earlier markers are served first.
function placeLabels(markers, frame) {
  const taken = markers.map(({ x, y }) => ({ x, y, width: 2 * MARKER_RADIUS - 2, height: 2 * MARKER_RADIUS - 2 }));
  const isFree = (box) =>
    box.x >= box.width / 2 && box.x + box.width / 2 <= frame.width
    && box.y >= box.height / 2 && box.y + box.height / 2 <= frame.height
    && !taken.some((other) => overlap(box, other));
  return labelsOf(markers).flatMap((label) => {
    const width = LETTER_WIDTH * label.text.length, height = LINE_HEIGHT;
    const box = SIDES.map(([right, down]) => ({
      x: label.x + right * (width / 2 + MARKER_RADIUS), y: label.y + down * (height / 2 + MARKER_RADIUS), width, height,
    })).find(isFree);
    if (!box) return [];
    taken.push(box);
    return [{ ...label, shift: { x: box.x - label.x, y: box.y - label.y } }];
  });
}
