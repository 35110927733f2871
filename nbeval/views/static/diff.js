// Diffs are made in the page, so that any two trials compare at once, with or without a kernel.

const MAX_CELLS = 1e9; // 125 MB of table. Past it, two texts count as wholly different.
const TOKEN = /\s+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|\d+(?:[.,]\d+)*|[\p{L}\p{M}\p{N}_'’]+|\P{M}\p{M}*/gu;

// Index pairs of a longest common subsequence. Each row of the usual table is a bit vector
// (Crochemore et al., 2001), which does two texts of 10,000 words in a few milliseconds.
function commonPairs(a, b) {
  let head = 0;
  while (head < a.length && head < b.length && a[head] === b[head]) head++;
  const n = a.length - head, m = b.length - head, width = Math.ceil(n / 32);
  const pairs = Array.from({ length: head }, (_, i) => [i, i]);
  if (n * Math.max(n, m) > MAX_CELLS) return pairs;
  const wanted = new Set(b), places = new Map();
  for (let i = 0; i < n; i++) {
    const token = a[head + i];
    if (!wanted.has(token)) continue;
    if (!places.has(token)) places.set(token, new Uint32Array(width));
    places.get(token)[i >> 5] |= 1 << (i & 31);
  }
  const table = new Uint32Array((m + 1) * width).fill(0xffffffff), nowhere = new Uint32Array(width);
  for (let j = 0; j < m; j++) {
    const matches = places.get(b[head + j]) ?? nowhere;
    for (let w = 0, carry = 0; w < width; w++) {
      const row = table[j * width + w], sum = row + ((row & matches[w]) >>> 0) + carry;
      carry = sum > 0xffffffff ? 1 : 0;
      table[(j + 1) * width + w] = sum | (row & ~matches[w]);
    }
  }
  const tail = [];
  for (let i = n - 1, j = m - 1; i >= 0 && j >= 0; ) {
    if (a[head + i] === b[head + j]) tail.push([head + i--, head + j--]);
    else if ((table[(j + 1) * width + (i >> 5)] >>> (i & 31)) & 1) i--;
    else j--;
  }
  // Of equally long answers, take the one that carries a matching stretch on.
  for (const [i, j] of tail.reverse()) {
    const next = (pairs.at(-1) ?? [-1, -1]).map((place) => place + 1);
    pairs.push(a[next[0]] === a[i] && b[next[1]] === b[j] ? next : [i, j]);
  }
  return pairs;
}

// Two lists side by side, as [left, right] rows. A side with nothing to match is undefined.
function aligned(a, b, key, pairUnmatched) {
  const rows = [];
  let i = 0, j = 0;
  for (const [nextI, nextJ] of [...commonPairs(a.map(key), b.map(key)), [a.length, b.length]]) {
    while (pairUnmatched && i < nextI && j < nextJ) rows.push([a[i++], b[j++]]);
    while (i < nextI) rows.push([a[i++], undefined]);
    while (j < nextJ) rows.push([undefined, b[j++]]);
    if (i < a.length) rows.push([a[i++], b[j++]]);
  }
  return rows;
}

// Each text as [piece, changed] stretches, which joined give it back letter for letter.
function wordDiff(left, right) {
  const tokens = [left, right].map((text) => text.match(TOKEN) ?? []);
  const places = tokens.map((own) => own.flatMap((token, i) => (token.trim() ? [i] : [])));
  const words = tokens.map((own, side) => places[side].map((i) => own[i]));
  const ends = [words[0].length, words[1].length];
  const follows = (p, q) => q[0] === p[0] + 1 && q[1] === p[1] + 1;
  // A lone comma or "the" between two changes matches by chance, and would only shred them.
  const kept = commonPairs(...words).filter((pair, k, all) =>
    words[0][pair[0]].length > 3 || follows(all[k - 1] ?? [-1, -1], pair) || follows(pair, all[k + 1] ?? ends));
  return tokens.map((own, side) => {
    const changed = own.map((token) => Boolean(token.trim()));
    for (const pair of kept) changed[places[side][pair[side]]] = false;
    const stretches = [];
    own.forEach((token, i) => {
      const isChanged = token.trim() ? changed[i] : Boolean(changed[i - 1] && changed[i + 1]);
      if (stretches.at(-1)?.[1] === isChanged) stretches.at(-1)[0] += token;
      else stretches.push([token, isChanged]);
    });
    return stretches;
  });
}
