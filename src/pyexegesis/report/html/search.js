// Finding instructions by opcode, mnemonic or form.

const wordsOf = (typed) => typed.toLowerCase().split(/[\s,()%]+/).filter(Boolean);
const CONDITION = /n?([abgl]e?|[ceopsz])$/;
const [WHOLE_FORM, FORM_START, NAME, WORD_START, ANY_PART] = [0, 1, 2, 3, 4]; // ranks, the best first

// What a search looks at. Names and `words` match by any part, and `tags` only as a whole.
function searchable({ mnemonic, example, opcodes, form }, words = "", tags = "") {
  const names = wordsOf(`${mnemonic} ${example.replace(/^(\{\w+\}|lock) /, "").split(" ")[0]} ${opcodes}`);
  const operands = wordsOf(form).filter((word) => !names.includes(word));
  return { mnemonic, names, operands, words: [...operands, ...wordsOf(words), ...names], tags: wordsOf(tags) };
}

// Null if it does not match.
function rankOf({ mnemonic, names, operands, words, tags }, typed) {
  // `jne` and `cmovl` are forms of jcc and cmovcc, and `ymm3` is a ymm.
  const isName = (word) => names.includes(word) || (mnemonic.endsWith("cc") && mnemonic === word.replace(CONDITION, "cc"));
  const asOperand = (word) => operands.find((each) => word.startsWith(each) && each === word.replace(/\d+$/, "")) ?? word;
  const rest = typed.filter((word) => !isName(word) && !tags.includes(word)).map(asOperand);
  if (!rest.every((word) => words.some((each) => each.includes(word)))) return null;
  if (!typed.some(isName)) return rest.every((word) => words.some((each) => each.startsWith(word))) ? WORD_START : ANY_PART;
  if (!rest.every((word, place) => word === operands[place])) return NAME;
  return rest.length && rest.length === operands.length ? WHOLE_FORM : FORM_START;
}

// The items that have a rank, the best first and otherwise in order.
function byRank(items, rank) {
  const ranks = Array.from({ length: ANY_PART + 1 }, () => []);
  for (const item of items) ranks[rank(item)]?.push(item);
  return ranks.flat();
}
