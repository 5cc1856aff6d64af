package debuginfo

import (
	"debug/dwarf"

	"sonde/usym/internal/wire"
)

// form says how an attribute's value is stored: DWARF 5, section 7.5.6.
type form uint64

const (
	formAddr          form = 0x01
	formBlock2        form = 0x03
	formBlock4        form = 0x04
	formData2         form = 0x05
	formData4         form = 0x06
	formData8         form = 0x07
	formString        form = 0x08
	formBlock         form = 0x09
	formBlock1        form = 0x0a
	formData1         form = 0x0b
	formFlag          form = 0x0c
	formSdata         form = 0x0d
	formStrp          form = 0x0e
	formUdata         form = 0x0f
	formRefAddr       form = 0x10
	formRef1          form = 0x11
	formRef2          form = 0x12
	formRef4          form = 0x13
	formRef8          form = 0x14
	formRefUdata      form = 0x15
	formIndirect      form = 0x16
	formSecOffset     form = 0x17
	formExprloc       form = 0x18
	formFlagPresent   form = 0x19
	formStrx          form = 0x1a
	formAddrx         form = 0x1b
	formRefSup4       form = 0x1c
	formStrpSup       form = 0x1d
	formData16        form = 0x1e
	formLineStrp      form = 0x1f
	formRefSig8       form = 0x20
	formImplicitConst form = 0x21
	formLoclistx      form = 0x22
	formRnglistx      form = 0x23
	formRefSup8       form = 0x24
	formStrx1         form = 0x25
	formStrx4         form = 0x28
	formAddrx1        form = 0x29
	formAddrx4        form = 0x2c
	formGNUAddrIndex  form = 0x1f01
	formGNUStrIndex   form = 0x1f02
	formGNURefAlt     form = 0x1f20
	formGNUStrpAlt    form = 0x1f21
)

// field is an attribute with its value as it is stored.
type field struct {
	attr   dwarf.Attr
	form   form
	number uint64
	bytes  []byte
}

// decode reads the value, and replaces the other forms of an index by the general one.
func (f *field) decode(d *wire.Decoder, enc encoding) {
	if f.form == formIndirect {
		f.form = form(d.ULEB())
	}
	switch f.form {
	case formData1, formFlag, formRef1:
		f.number = d.Unsigned(1)
	case formData2, formRef2:
		f.number = d.Unsigned(2)
	case formData4, formRef4, formRefSup4:
		f.number = d.Unsigned(4)
	case formData8, formRef8, formRefSig8, formRefSup8:
		f.number = d.Unsigned(8)
	case formAddr:
		f.number = d.Unsigned(enc.addressSize)
	case formRefAddr:
		if enc.version == 2 {
			enc.offsetSize = enc.addressSize
		}
		fallthrough
	case formStrp, formSecOffset, formLineStrp, formStrpSup, formGNURefAlt, formGNUStrpAlt:
		f.number = d.Unsigned(enc.offsetSize)
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx:
		f.number = d.ULEB()
	case formSdata:
		f.number = uint64(d.SLEB())
	case formStrx1, formStrx1 + 1, formStrx1 + 2, formStrx4:
		f.form, f.number = formStrx, d.Unsigned(uint64(f.form-formStrx1+1))
	case formAddrx1, formAddrx1 + 1, formAddrx1 + 2, formAddrx4:
		f.form, f.number = formAddrx, d.Unsigned(uint64(f.form-formAddrx1+1))
	case formGNUStrIndex:
		f.form, f.number = formStrx, d.ULEB()
	case formGNUAddrIndex:
		f.form, f.number = formAddrx, d.ULEB()
	case formString:
		f.bytes = cString(d)
	case formBlock1:
		f.bytes = d.Bytes(d.Unsigned(1))
	case formBlock2:
		f.bytes = d.Bytes(d.Unsigned(2))
	case formBlock4:
		f.bytes = d.Bytes(d.Unsigned(4))
	case formBlock, formExprloc:
		f.bytes = d.Block()
	case formData16:
		f.bytes = d.Bytes(16)
	case formFlagPresent:
		f.number = 1
	case formImplicitConst:
	default:
		d.Fail()
	}
}

func (u *unit) text(f *field) string {
	d := u.data
	switch f.form {
	case formString:
		return string(f.bytes)
	case formStrp:
		return d.str.text(f.number)
	case formLineStrp:
		return d.lineStr.text(f.number)
	case formStrx:
		return d.str.text(d.strOffsets.number(u.stringsBase+f.number*u.offsetSize, u.offsetSize))
	case formGNUStrpAlt, formStrpSup:
		if other := d.other(); other != nil {
			return other.str.text(f.number)
		}
	}
	return ""
}

func (u *unit) indexedAddress(index uint64) uint64 {
	return u.data.main().addr.number(u.addressesBase+index*u.addressSize, u.addressSize)
}
