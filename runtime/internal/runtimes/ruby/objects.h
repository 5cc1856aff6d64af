/* Reading Ruby's objects: strings, the table of symbols, and the names of classes. */
#pragma once

#include "vm.h"

#define TYPE_MASK 0x1f
#define T_CLASS 0x02
#define T_MODULE 0x03
#define T_STRING 0x05
#define T_ARRAY 0x07
#define T_IMEMO 0x1a
#define IMEMO_MASK (0xf << 12 | TYPE_MASK)
#define IMEMO_SVAR (2 << 12 | T_IMEMO)
#define IMEMO_MENT (6 << 12 | T_IMEMO)
#define IMEMO_ISEQ (7 << 12 | T_IMEMO)
#define OBJECT_CLASS 8

#define STRING_NOT_EMBEDDED 0x2000
#define ARRAY_EMBEDDED 0x2000
#define EMBEDDED_ELEMENTS 16
#define MAX_TEXT 1024

#define SYMBOLS_IDS 16
#define IDS_PER_ARRAY 512
#define ID_SCOPE_BITS 4
#define MAX_OPERATOR_ID 255 /* these are their own serial numbers, and all others are far larger */

/* In 3.1. */
#define CLASS_EXTENSION 24
#define EXTENSION_VARIABLES 8
#define TABLE_ENTRIES_BOUND 40
#define TABLE_ENTRIES 48
/* In 3.2. */
#define CLASS_VARIABLES 32
#define SHAPE_ID_SHIFT 32
#define MAX_CLASS_VARIABLES 64
#define MAX_ATTACHED_INDEX 4

/* The start of a string or of an array that is not embedded. */
struct sequence {
	u64 flags, class, length, text, elements;
};

struct table_entry {
	u64 hash, key, value;
};

struct shape {
	u64 edges, variable;
	u32 variables, capacity, type, parent;
};

INLINE bool is_module(u64 flags)
{
	return (flags & TYPE_MASK) == T_CLASS || (flags & TYPE_MASK) == T_MODULE;
}

/* Notes where the bytes of one part of a name are. Returns false if the object is no string. */
GLOBAL int take_text(u32 slot, enum part part, u64 string)
{
	RUBY_WALK(slot, false);
	struct text *text = &r->texts[part % PART_HEADER];
	struct sequence s;

	if (!READ_USER(s, string) || (s.flags & TYPE_MASK) != T_STRING)
		return false;
	if (!(s.flags & STRING_NOT_EMBEDDED)) {
		s.text = string + r->build.embedded_text;
		/* Where the text covers the length, the flags have that. */
		if (r->build.embedded_text == __builtin_offsetof(struct sequence, length))
			s.length = s.flags >> 14 & 31;
	}

	u64 size = s.length < MAX_TEXT ? s.length : MAX_TEXT, offset = s.text - w->step.bias - r->build.literals_start;

	if (offset < r->build.literals_size) {
		r->header.literals_id = r->build.literals_id;
		r->header.literals[part % PART_HEADER] = (struct literal){offset, size};
	} else {
		*text = (struct text){s.text, size};
	}
	return true;
}

/* Returns 0 if the object is no array. */
INLINE u64 array_element(u64 array, u64 index)
{
	struct sequence s;

	if (!READ_USER(s, array) || (s.flags & TYPE_MASK) != T_ARRAY)
		return 0;
	if (s.flags & ARRAY_EMBEDDED)
		return user_word(array + EMBEDDED_ELEMENTS + 8 * index);
	return index < s.length ? user_word(s.elements + 8 * index) : 0;
}

/* The table is an array of arrays, which have a string and a symbol for each ID. */
GLOBAL u64 string_of_id(u32 slot, u64 id)
{
	RUBY_WALK(slot, 0);
	u32 serial = id > MAX_OPERATOR_ID ? id >> ID_SCOPE_BITS : id;
	u64 ids = user_word(w->step.bias + r->build.symbols + SYMBOLS_IDS);

	return array_element(array_element(ids, serial / IDS_PER_ARRAY), serial % IDS_PER_ARRAY * 2);
}

INLINE u64 variable_table(u64 class)
{
	return user_word(user_word(class + CLASS_EXTENSION) + EXTENSION_VARIABLES);
}

/* 3.1 keeps a class's instance variables in a hash table, whose entries are in the order of their making. */
INLINE u64 variable_in_table(u64 class, u64 id)
{
	u64 table = variable_table(class), count = user_word(table + TABLE_ENTRIES_BOUND), entries = user_word(table + TABLE_ENTRIES);
	struct table_entry entry;

#pragma nounroll
	for (u64 i = 0; i < MAX_CLASS_VARIABLES && i < count; i++)
		if (READ_USER(entry, entries + i * sizeof(entry)) && entry.key == id)
			return entry.value;
	return 0;
}

/* 3.2 keeps them in an array, and each shape from the class's own to the root names one. */
INLINE u64 variable_by_shape(struct ruby_walk *r, u64 class, u64 id)
{
	u64 shapes = user_word(r->landmarks.vm + r->build.vm_shapes);
	struct shape shape = {.parent = user_word(class) >> SHAPE_ID_SHIFT};

#pragma nounroll
	for (int i = 0; i < MAX_CLASS_VARIABLES && READ_USER(shape, shapes + shape.parent * sizeof(shape)) && shape.variables; i++)
		if (shape.variable == id)
			return user_word(user_word(class + CLASS_VARIABLES) + 8 * (shape.variables - 1));
	return 0;
}

/* Returns the string that names a class or a module, or else anything but a string. */
GLOBAL u64 class_path(u32 slot, u64 class)
{
	RUBY_WALK(slot, 0);

	if (!is_module(user_word(class)))
		return 0;
	if (r->build.class_path)
		return user_word(class + r->build.class_path);

	u64 id = user_word(w->step.bias + r->build.class_path_id);

	return r->build.vm_shapes ? variable_by_shape(r, class, id) : variable_in_table(class, id);
}

/* Returns the object whose singleton class this is. Up to 3.2 it is among the first instance variables, and leads back. */
GLOBAL u64 attached_object(u32 slot, u64 class)
{
	RUBY_WALK(slot, 0);

	if (r->build.class_attached)
		return user_word(class + r->build.class_attached);

	u64 first = user_word(class + CLASS_VARIABLES), stride = sizeof(u64);

	if (!r->build.vm_shapes) {
		first = user_word(variable_table(class) + TABLE_ENTRIES) + __builtin_offsetof(struct table_entry, value);
		stride = sizeof(struct table_entry);
	}
#pragma nounroll
	for (int i = 0; i < MAX_ATTACHED_INDEX; i++) {
		u64 object = user_word(first + i * stride);

		if (user_word(object + OBJECT_CLASS) == class)
			return object;
	}
	return 0;
}
