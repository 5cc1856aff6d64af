package child

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A User is an account that a child can run as.
type User struct {
	syscall.Credential
	name, home string
}

// LookupUser finds an account by its name or its number.
func LookupUser(name string) (*User, error) {
	account, err := user.Lookup(name)
	if err != nil {
		if account, _ = user.LookupId(name); account == nil {
			return nil, fmt.Errorf("--user: no user %s", name)
		}
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("--user: groups of %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("--user: ids of %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &User{syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, account.Username, account.HomeDir}, nil
}

// environment returns sonde's own, with the variables that name the account replaced.
func (u *User) environment() []string {
	others := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "HOME" || name == "USER" || name == "LOGNAME"
	})
	return append(others, "HOME="+u.home, "USER="+u.name, "LOGNAME="+u.name)
}
