// Finding instructions by opcode, mnemonic or form.

const wordsOf = (typed) => typed.toLowerCase().split(/[\s,()]+/).filter(Boolean);
const CONDITION = /n?([abgl]e?|[ceopsz])$/;
const RANKS = 3;

// What a search looks at. `names` and `words` match by any part, and `tags` only as a whole.
function searchable({ mnemonic, example, opcodes }, words, tags = "") {
  const names = wordsOf(`${mnemonic} ${example.replace(/^(\{\w+\}|lock) /, "").split(" ")[0]} ${opcodes}`);
  return { mnemonic, names, words: [...wordsOf(words), ...names], tags: wordsOf(tags) };
}

// 0 for a mnemonic or an opcode that was typed whole, 1 for the start of a word, 2 for any part; or null.
function rankOf({ mnemonic, names, words, tags }, typed) {
  // `jne` and `cmovl` are forms of jcc and cmovcc.
  const isName = (word) => names.includes(word) || (mnemonic.endsWith("cc") && mnemonic === word.replace(CONDITION, "cc"));
  const rest = typed.filter((word) => !isName(word) && !tags.includes(word));
  if (!rest.every((word) => words.some((each) => each.includes(word)))) return null;
  if (typed.some(isName)) return 0;
  return rest.every((word) => words.some((each) => each.startsWith(word))) ? 1 : 2;
}

// The items that have a rank, the best first and otherwise in order.
function byRank(items, rank) {
  const ranks = Array.from({ length: RANKS }, () => []);
  for (const item of items) ranks[rank(item)]?.push(item);
  return ranks.flat();
}
