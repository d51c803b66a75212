package nginx

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// connections is the limit for each worker, not counting its listeners. A client takes two.
const connections = 16384

// preamble starts the configuration. Its paths are relative to the directory. The master has a
// log of its own, because the provider reads that to learn how a reload went.
const preamble = `daemon off;
pid ` + pidFile + `;
error_log ` + masterLog + ` notice;
worker_processes auto;
worker_shutdown_timeout %dms;

events {
	worker_connections %d;
}

stream {
	error_log ` + errorLog + ` error;
	proxy_connect_timeout 5s;
`

// render writes the configuration. module is the stream module's path, unless that is built in.
func render(module string, drain time.Duration, s state) []byte {
	var out bytes.Buffer
	out.WriteString("# Written by portd balancer, which undoes any edit.\n")
	if module != "" {
		fmt.Fprintf(&out, "load_module %q;\n", module)
	}
	fmt.Fprintf(&out, preamble, max(1, drain.Milliseconds()), connections+len(s.Owners))
	upstream := 0
	for _, name := range slices.Sorted(maps.Keys(s.Sites)) {
		for _, port := range s.Sites[name].Ports {
			if s.Owners[port.Listener] == name {
				upstream++
				// Quoted, a name cannot end its line.
				fmt.Fprintf(&out, "\n\t# %+.253q\n", name)
				renderUpstream(&out, upstream, s.Sites[name], port)
				renderServer(&out, upstream, s.Sites[name], port)
			}
		}
	}
	out.WriteString("}\n")
	return out.Bytes()
}

func renderUpstream(out *bytes.Buffer, number int, s site, port sitePort) {
	fmt.Fprintf(out, "\tupstream backends%d {\n", number)
	switch {
	case len(port.Backends) == 0:
		// An upstream needs a server. With none that is up, nginx keeps the port and turns clients away.
		out.WriteString("\t\tserver 127.0.0.1:1 down;\n")
	case s.Sticky:
		out.WriteString("\t\thash $remote_addr consistent;\n")
	case port.Listener.Protocol == api.UDP:
		// A reload ends UDP sessions. This leads a client's next one to the same backend.
		out.WriteString("\t\thash $remote_addr:$remote_port consistent;\n")
	}
	for _, backend := range port.Backends {
		fmt.Fprintf(out, "\t\tserver %v;\n", backend)
	}
	out.WriteString("\t}\n")
}

func renderServer(out *bytes.Buffer, number int, s site, port sitePort) {
	out.WriteString("\tserver {\n")
	if port.Listener.Protocol == api.UDP {
		// Without reuseport, a client's datagrams would be spread over the workers.
		fmt.Fprintf(out, "\t\tlisten %v udp reuseport;\n\t\tproxy_timeout 1m;\n", port.Listener.At)
		// nginx cuts a datagram to the size of this buffer, which has room for the largest.
		out.WriteString("\t\tproxy_buffer_size 64k;\n")
	} else {
		fmt.Fprintf(out, "\t\tlisten %v so_keepalive=on;\n\t\tproxy_timeout 1h;\n\t\tproxy_half_close on;\n", port.Listener.At)
	}
	for _, allowed := range s.Allowed {
		fmt.Fprintf(out, "\t\tallow %v;\n", allowed)
	}
	if len(s.Allowed) > 0 {
		out.WriteString("\t\tdeny all;\n")
	}
	fmt.Fprintf(out, "\t\tproxy_pass backends%d;\n\t}\n", number)
}
