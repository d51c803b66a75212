package nftables

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/ti-mo/conntrack"
	"github.com/ti-mo/netfilter"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/node/proctree"
)

// kernel does over netlink what nft cannot.
type kernel struct{ conn *netfilter.Conn }

// openKernel fails unless this process may change the tables of its network namespace.
func openKernel() (*kernel, error) {
	conn, err := netfilter.Dial(nil)
	if err != nil {
		return nil, fmt.Errorf("this kernel lacks nftables, so choose another --provider: %w", err)
	}
	k := &kernel{conn}
	_, err = k.generation()
	switch {
	case err == nil:
		return k, nil
	case errors.Is(err, os.ErrPermission):
		err = errors.New("the nftables provider needs CAP_NET_ADMIN; run it as root, give it that capability, or choose another --provider")
	default:
		err = fmt.Errorf("this kernel lacks nftables, so choose another --provider: %w", err)
	}
	return nil, errors.Join(err, k.close())
}

func (k *kernel) close() error { return k.conn.Close() }

// generation returns a number that each transaction on any table raises by one.
func (k *kernel) generation() (uint32, error) {
	request, err := netfilter.MarshalNetlink(netfilter.Header{SubsystemID: netfilter.NFSubsysNFTables, MessageType: unix.NFT_MSG_GETGEN, Flags: netlink.Request}, nil)
	if err != nil {
		return 0, err
	}
	replies, err := k.conn.Query(request)
	if err != nil {
		return 0, err
	}
	for _, reply := range replies {
		_, attributes, err := netfilter.UnmarshalNetlink(reply)
		if err != nil {
			return 0, err
		}
		for _, attribute := range attributes {
			if attribute.Type == unix.NFTA_GEN_ID {
				return attribute.Uint32(), nil
			}
		}
	}
	return 0, errors.New("the kernel's answer has no generation")
}

// deleteFlows deletes the entries of connection tracking that match.
func (*kernel) deleteFlows(matches func(flow) bool) error {
	// A connection of its own, as a dump that fails leaves the rest of its answer behind.
	conn, err := conntrack.Dial(nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	entries, err := conn.Dump(nil)
	if err != nil {
		return err
	}
	for i := range entries {
		entry := &entries[i]
		first, reply := &entry.TupleOrig, &entry.TupleReply
		key := flowKey{
			listener{protocol(first.Proto.Protocol), netip.AddrPortFrom(first.IP.DestinationAddress, first.Proto.DestinationPort)},
			netip.AddrPortFrom(reply.IP.SourceAddress, reply.Proto.SourcePort),
		}
		if !matches(flow{key, entry.Status.DstNAT(), entry.Status.SeenReply()}) {
			continue
		}
		err := conn.Delete(conntrack.Flow{TupleOrig: *first, TupleReply: *reply, Zone: entry.Zone})
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// childAttributes passes CAP_NET_ADMIN on to nft, which would lose one that portd has from its file.
func childAttributes() *syscall.SysProcAttr {
	attributes := proctree.DieWithParent()
	// A Ctrl-C is for the balancer, which lets the transaction finish.
	attributes.Setpgid = true
	if os.Geteuid() != 0 {
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	return attributes
}
