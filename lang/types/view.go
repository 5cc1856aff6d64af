package types

import (
	"slices"
	"sync"
)

// A View says what a struct stands for in its own language, such as a string or a list. Each Field
// in it is a place within the struct, however deep. Those that do not concern its Kind are zero.
type View struct {
	Kind ViewKind

	// Address is the pointer of a Text, a Sequence, a Handle or an Interface.
	Address Field
	// Length counts the elements of a Text, a Sequence or a List, or points past the last.
	Length Field
	// Short, unless nil, is how a Text keeps few characters in the struct itself.
	Short *ShortText
	// IsString is set for a Text that any use turns into a string, but for taking a field.
	IsString bool

	// Target is what a Handle leads to, placed from its Address.
	Target Field
	// ShowsTarget has a Handle print as its Target.
	ShowsTarget bool

	// Tag picks the variant of a Choice. It has no Type if there is only one.
	Tag      Field
	Variants []Variant
	// IsOptional is set for a Choice between no value and one.
	IsOptional bool

	// Table has the types of an Interface. IsIndirect is set if the Address leads to a table of methods, which names the type.
	Table      GoTypes
	IsIndirect bool

	// Contents are the elements of a List, or what a Kept value shows.
	Contents Field
	// Original is the type of the value that a Kept one starts with.
	Original *Type
}

// A ViewKind is the family of a View.
type ViewKind uint8

// The kinds. The last two are made by the checker, and not found in programs.
const (
	Text      ViewKind = iota // characters that lie elsewhere
	Sequence                  // elements that lie elsewhere
	Handle                    // a smart pointer
	Choice                    // one of several variants
	Interface                 // a value of Go whose type is known only at run time
	List                      // the length of a Sequence and its first elements
	Kept                      // a value as it was stored in a map, and what it showed then
)

// A ShortText is in use if IsLong is zero.
type ShortText struct{ IsLong, Length, Characters Field }

// A Variant is one of those of a Choice.
type Variant struct {
	// Name is empty for one that shows as its Payload alone.
	Name string
	// Tag is the value that picks it, unless it IsDefault, and so stands for all values that pick no other.
	Tag       uint64
	IsDefault bool
	// Payload has no Type if the variant holds nothing. If it holds several values, or names its one, Form says so.
	Payload Field
	Form    PayloadForm
}

// A PayloadForm says how a Variant's values are written.
type PayloadForm uint8

// The forms. In the last two, the values are the fields of the Payload.
const (
	OneValue PayloadForm = iota
	NumberedValues
	NamedValues
)

// GoTypes is where a Go program describes its types, in the addresses of its file.
type GoTypes struct {
	Start, End  uint64
	Relocatable bool
}

// A Link says what a pointer is in its own language.
type Link uint8

// The links.
const (
	PlainPointer Link = iota
	Reference         // another name for a value
	Copy              // the address of an argument that is passed by value
	Box               // the owner of a value on the heap
)

// Viewed returns a struct like t that has a view. describe is called once, when that is first needed, and may return nil.
func (t *Type) Viewed(describe func() *View) *Type {
	viewed, members := *t, *t.members
	viewed.members, members.view = &members, sync.OnceValue(describe)
	return &viewed
}

// View returns what t stands for, or nil if it is only what its fields say.
func (t *Type) View() *View {
	if t.members == nil || t.members.view == nil {
		return nil
	}
	return t.members.view()
}

// Is reports whether there is a view, and of one of the kinds.
func (v *View) Is(kinds ...ViewKind) bool { return v != nil && slices.Contains(kinds, v.Kind) }

// Variant returns the index of the variant that a tag picks, or the number of variants if it picks none.
func (v *View) Variant(tag uint64) int {
	if i := slices.IndexFunc(v.Variants, func(v Variant) bool { return !v.IsDefault && v.Tag == tag }); i >= 0 {
		return i
	}
	return v.DefaultVariant()
}

// DefaultVariant is Variant for a tag that no variant lists.
func (v *View) DefaultVariant() int {
	if i := slices.IndexFunc(v.Variants, func(v Variant) bool { return v.IsDefault }); i >= 0 {
		return i
	}
	return len(v.Variants)
}

// Linked returns a pointer like t with another Link.
func (t *Type) Linked(link Link) *Type {
	linked := *t
	linked.Link = link
	return &linked
}
