package diag

// Pasted names the characters that a web page or word processor puts in place of ASCII.
var Pasted = map[rune]string{
	'\u201c': "a typographic left double quote", '\u201d': "a typographic right double quote",
	'\u2018': "a typographic left single quote", '\u2019': "a typographic right single quote",
	'\u00a0': "a no-break space", '\u202f': "a narrow no-break space", '\u200b': "a zero-width space",
	'\u2013': "an en dash", '\u2014': "an em dash", '\u2212': "a minus sign", '\ufeff': "a byte-order mark",
}
