package portdtest

import (
	"reflect"
	"strings"
	"time"
)

// Sample returns a value whose parts are filled in or left zero, by the bits of filled in turn.
func Sample[A any](text string, number uint32, filled uint64) (answer A) {
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		if filled = filled>>1 | filled<<63; filled>>63 == 0 {
			return
		}
		switch {
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(time.Unix(int64(number), int64(number%1000)).UTC()))
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				if field.CanSet() || field.Kind() == reflect.Struct { // which may be embedded, and have exported fields
					fill(field)
				}
			}
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0))
			fill(v.Index(1))
		case v.Kind() == reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			for _, key := range []string{"z", strings.ToValidUTF8(text, ""), "B"} {
				value := reflect.New(v.Type().Elem()).Elem()
				fill(value)
				v.SetMapIndex(reflect.ValueOf(key), value)
			}
		case v.Kind() == reflect.String:
			v.SetString(text)
		case v.Kind() == reflect.Interface: // the caller chooses its type
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(number).Convert(v.Type()))
		}
	}
	fill(reflect.ValueOf(&answer).Elem())
	return answer
}
