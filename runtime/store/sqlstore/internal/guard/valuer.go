package guard

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"reflect"
)

// valueOf replaces a [driver.Valuer] by its value, before the transaction sees it.
// There, a panic in it would leave a lock held, and the transaction could never end.
// Some drivers would also call it twice, which is wrong for one that counts or encrypts.
func valueOf(arg any) (any, error) {
	switch arg := arg.(type) {
	case sql.NamedArg:
		value, err := valueOf(arg.Value)
		return sql.Named(arg.Name, value), err
	case driver.Valuer:
		// As in database/sql, a nil pointer is NULL unless its Value takes a pointer.
		if v := reflect.ValueOf(arg); v.Kind() == reflect.Pointer && v.IsNil() && v.Type().Elem().Implements(reflect.TypeFor[driver.Valuer]()) {
			return nil, nil
		}
		return arg.Value()
	}
	return arg, nil
}

func valuesOf(args []any) (values []any, err error) {
	values = make([]any, len(args))
	for i, arg := range args {
		if values[i], err = valueOf(arg); err != nil {
			return nil, fmt.Errorf("sql: converting argument $%d type: %w", i+1, err)
		}
	}
	return values, nil
}
