package journal

import (
	"encoding/binary"
	"fmt"
)

// A LayerID names a set of node and entry records.
type LayerID uint64

const (
	kindEntry = 'e' // layer, 'e', parent, name
	kindNode  = 'n' // layer, 'n', node
)

func layerPrefix(layer LayerID) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 48), prefixLayer), uint64(layer))
}

func layerKey(layer LayerID, kind byte, id NodeID) []byte {
	return binary.BigEndian.AppendUint64(append(layerPrefix(layer), kind), uint64(id))
}

// PutNode adds the storing of n to b.
func (b *Batch) PutNode(layer LayerID, n *Node) {
	b.put(layerKey(layer, kindNode, n.ID), n.encode())
}

// DeleteNode adds the removal of a node's record to b.
func (b *Batch) DeleteNode(layer LayerID, id NodeID) { b.delete(layerKey(layer, kindNode, id)) }

// PutEntry adds the storing of e to b.
func (b *Batch) PutEntry(layer LayerID, e Entry) {
	b.put(append(layerKey(layer, kindEntry, e.Parent), e.Name...), e.encode())
}

// DeleteEntry adds the removal of an entry's record to b.
func (b *Batch) DeleteEntry(layer LayerID, l Link) {
	b.delete(append(layerKey(layer, kindEntry, l.Parent), l.Name...))
}

// Node returns a layer's record of a node, and whether it has one.
func (j *Journal) Node(layer LayerID, id NodeID) (n Node, found bool, err error) {
	found, err = j.get(layerKey(layer, kindNode, id), func(value []byte) (err error) {
		n, err = decodeNode(id, value)
		return err
	})
	return n, found, err
}

// EachNode visits a layer's node records in order of id.
func (j *Journal) EachNode(layer LayerID, visit func(Node) error) error {
	return j.scan(append(layerPrefix(layer), kindNode), func(key, value []byte) error {
		if len(key) != 8 {
			return fmt.Errorf("%w: node key %x", errCorrupt, key)
		}
		n, err := decodeNode(NodeID(binary.BigEndian.Uint64(key)), value)
		if err != nil {
			return err
		}
		return visit(n)
	})
}

// Entries visits a layer's entry records for one directory.
func (j *Journal) Entries(layer LayerID, parent NodeID, visit func(Entry) error) error {
	return j.scan(layerKey(layer, kindEntry, parent), func(name, value []byte) error {
		return visitEntry(Link{parent, string(name)}, value, visit)
	})
}

// EachEntry visits all of a layer's entry records.
func (j *Journal) EachEntry(layer LayerID, visit func(Entry) error) error {
	return j.scan(append(layerPrefix(layer), kindEntry), func(key, value []byte) error {
		if len(key) < 8 {
			return fmt.Errorf("%w: entry key %x", errCorrupt, key)
		}
		return visitEntry(Link{NodeID(binary.BigEndian.Uint64(key)), string(key[8:])}, value, visit)
	})
}

func visitEntry(l Link, value []byte, visit func(Entry) error) error {
	e, err := decodeEntry(l, value)
	if err != nil {
		return err
	}
	return visit(e)
}

// EachID visits, from the keys alone, every node that a layer has a record of
// or an entry in. An id may come more than once.
func (j *Journal) EachID(layer LayerID, visit func(NodeID) error) error {
	return j.scan(layerPrefix(layer), func(key, _ []byte) error {
		if len(key) < 9 {
			return fmt.Errorf("%w: layer key %x", errCorrupt, key)
		}
		return visit(NodeID(binary.BigEndian.Uint64(key[1:])))
	})
}

// DeleteLayer removes all of a layer's records, not atomically.
func (j *Journal) DeleteLayer(layer LayerID) error { return j.deleteAll(layerPrefix(layer)) }
