package lock

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A use is what the store keeps of a value, which decides what a change to its shape does.
type use int

const (
	fingerprintedRequest use = iota // Only its fingerprint is kept.
	storedRequest                   // It is also kept whole, until a steps call or an outbox's entry is finished.
	result
	errorData
)

func (u use) isRequest() bool { return u == fingerprintedRequest || u == storedRequest }

// What would happen if a member were gone, and if a value had another type.
var (
	ifGone = map[use]string{
		fingerprintedRequest: "a retry of a recorded call would get key_reused",
		storedRequest:        "a retry of a recorded call could get key_reused, and a stored call could not be finished as it was made",
		result:               "a replay would succeed without that value",
		errorData:            "a replayed failure would lack that value",
	}
	ifChanged = map[use]string{
		fingerprintedRequest: "a retry of a recorded call could be refused",
		storedRequest:        "a retry of a recorded call could be refused, and a stored call might never be finished",
		result:               "a replay could fail to decode, or give another value",
		errorData:            "a replayed failure could fail to match its error, or give another value",
	}
)

// A place is a value within a request, a result or an error.
type place struct {
	of   subject
	path string // such as result.items[].price
	use  use
}

func (p place) inside(step string) place {
	p.path += step
	return p
}

// A shapePair is compared once. That ends the walk of a type that contains itself,
// and reports a change to a type that many methods share only for the first of them.
type shapePair struct {
	oldLock, nowLock *Lock
	old, now         shape
	use              use
}

// shapes reports what a record that was written with the old shape would lose under the new one.
func (c *comparison) shapes(old, now shape, at place) {
	oldDefinition, oldIsNamed := c.old.definition(old)
	nowDefinition, nowIsNamed := c.now.definition(now)
	if oldIsNamed && nowIsNamed || oldDefinition.underlying != "" || nowDefinition.underlying != "" {
		pair := shapePair{c.old, c.now, old, now, at.use}
		if c.compared[pair] {
			return
		}
		c.compared[pair] = true
	}
	oldContainer, oldElem := old.unwrap()
	nowContainer, nowElem := now.unwrap()
	switch {
	case oldDefinition.underlying != "" || nowDefinition.underlying != "":
		c.shapes(cmp.Or(oldDefinition.underlying, old), cmp.Or(nowDefinition.underlying, now), at)
	case oldDefinition.members != nil && nowDefinition.members != nil:
		c.members(oldDefinition.members, nowDefinition.members, at)
	case oldDefinition.values != nil && nowDefinition.values != nil:
		for _, value := range oldDefinition.values {
			if _, kept := slices.BinarySearch(nowDefinition.values, value); !kept {
				c.addf(at.of, "%s has lost the value %s, so %s; keep it in the enum", at.path, value, ifChanged[at.use])
			}
		}
	case oldContainer == optional && nowContainer == optional:
		c.shapes(oldElem, nowElem, at)
	case nowContainer == optional: // A pointer is written and fingerprinted as its target.
		c.shapes(old, nowElem, at)
	case oldContainer != "" && oldContainer == nowContainer:
		c.shapes(oldElem, nowElem, at.inside("[]"))
	case oldDefinition.values != nil && now == "string": // A string holds every value of an enum.
	case oldIsNamed || nowIsNamed || old != now && !widens(old, now):
		c.changed(old, now, at)
	}
}

func (c *comparison) changed(old, now shape, at place) {
	const empty = "empty"
	c.addf(at.of, "%s was %s and is now %s, so %s; keep its type, and put the new one in a new member or method", at.path, cmp.Or(old, empty), cmp.Or(now, empty), ifChanged[at.use])
}

// definition looks s up, among the lock's types. The empty shape is a struct without members.
func (l *Lock) definition(s shape) (definition, bool) {
	if s == "" {
		return definition{members: map[string]shape{}}, true
	}
	d, ok := l.Types[string(s)]
	return d, ok
}

// members compares the members that a struct had. Adding one is harmless, since a zero value
// is no part of a fingerprint, and a replay leaves a new member zero.
func (c *comparison) members(old, now map[string]shape, owner place) {
	for _, name := range sortedKeys(old) {
		at := owner.inside("." + name)
		was, is := old[name].without(unfingerprinted), now[name].without(unfingerprinted)
		wasFingerprinted, isFingerprinted := was == old[name], is == now[name]
		switch {
		case at.use == fingerprintedRequest && !wasFingerprinted && (is == "" || !isFingerprinted): // It was neither stored nor fingerprinted, so it may change freely.
		case is == "":
			c.addf(at.of, "%s is gone, so %s; keep a member with the JSON name %q", at.path, ifGone[at.use], name)
		case at.use.isRequest() && wasFingerprinted && !isFingerprinted:
			c.addf(at.of, "%s has left the fingerprint, so %s; keep it in", at.path, ifGone[fingerprintedRequest])
		case at.use.isRequest() && !wasFingerprinted && isFingerprinted:
			c.addf(at.of, "%s has joined the fingerprint, so %s; keep it out", at.path, ifGone[fingerprintedRequest])
		case c.now.isOptional(is) && !c.old.isOptional(was): // A fingerprint leaves out a zero, but not a pointer to one.
			c.changed(was, is, at)
		default:
			c.shapes(was, is, at)
		}
	}
}

func (l *Lock) isOptional(s shape) bool {
	container, _ := cmp.Or(l.Types[string(s)].underlying, s).unwrap()
	return container == optional
}

// widens reports whether old and now are integers, and now holds every value of old.
func widens(old, now shape) bool {
	oldKind, oldBits := splitInteger(old)
	nowKind, nowBits := splitInteger(now)
	return oldBits > 0 && oldBits < nowBits && (oldKind == nowKind || strings.TrimSuffix(oldKind, "u") == nowKind)
}

// splitInteger splits uint32 into u and 32, and quoted int8 into "quoted " and 8. Any other shape has 0 bits.
func splitInteger(s shape) (kind string, bits int) {
	if !slices.Contains(scalars, strings.TrimPrefix(string(s), "quoted ")) {
		return "", 0
	}
	kind, size, _ := strings.Cut(string(s), "int")
	bits, _ = strconv.Atoi(size)
	return kind, bits
}
