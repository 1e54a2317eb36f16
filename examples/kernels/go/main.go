// A kernel with many goroutines, each of which lends its thread. It invokes one controller with
// every INPUTS at once, and prints the answers in order. It performs no effects.
//
//	kernel ARTIFACT NAME INPUTS...
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../../../include
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "telo_abi.h"

void *carrier_open(const char *path, TeloBuf *out);
int32_t carrier_request(void *self, TeloMessage message, TeloBuf *out);
int32_t carrier_close(void *self, TeloBuf *out);
void carrier_free(TeloBuf buffer);
*/
import "C"

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"
)

var (
	carrier unsafe.Pointer
	lastID  atomic.Uint64
	pending sync.Map // by id, a channel for the answer
)

func text(buffer C.TeloBuf) string {
	return C.GoStringN((*C.char)(unsafe.Pointer(buffer.ptr)), C.int(buffer.len))
}

func take(buffer C.TeloBuf) string {
	defer C.carrier_free(buffer)
	return text(buffer)
}

// The result is from malloc. No text is the null buffer.
func buffer(text string) C.TeloBuf {
	if text == "" {
		return C.TeloBuf{}
	}
	return C.TeloBuf{ptr: (*C.uint8_t)(C.CBytes([]byte(text))), len: C.size_t(len(text))}
}

//export onRequest
func onRequest(ctx unsafe.Pointer, message *C.TeloMessage, flags C.uint32_t, out *C.TeloBuf) C.int32_t {
	if text(message._type) == "Event.Emit" {
		*out = buffer(`{"ok":{}}`)
	} else {
		*out = buffer(`{"error":{"code":"ERR_UNSUPPORTED","message":"this kernel serves only events"}}`)
	}
	return C.TELO_OK
}

//export onNotify
func onNotify(ctx unsafe.Pointer, message *C.TeloMessage, out *C.TeloBuf) C.int32_t {
	log.Println(text(message._type), text(message.payload))
	return C.TELO_OK
}

//export onRespond
func onRespond(ctx unsafe.Pointer, message *C.TeloMessage, out *C.TeloBuf) C.int32_t {
	answer, _ := pending.Load(uint64(message.id))
	answer.(chan string) <- text(message.payload)
	return C.TELO_OK
}

//export onRefuse
func onRefuse(ctx unsafe.Pointer, explanation *C.char, length C.size_t) {
	log.Fatal("refused: ", C.GoStringN(explanation, C.int(length)))
}

func ask(kind, session, payload string) string {
	id, answer := lastID.Add(2), make(chan string, 1)
	pending.Store(id, answer) // first, since the answer may come before the slot returns
	defer pending.Delete(id)
	message := C.TeloMessage{id: C.uint64_t(id), _type: buffer(kind), session: buffer(session), payload: buffer(payload)}
	for _, each := range []C.TeloBuf{message._type, message.session, message.payload} {
		defer C.free(unsafe.Pointer(each.ptr))
	}
	var out C.TeloBuf
	if C.carrier_request(carrier, message, &out) == C.TELO_PENDING {
		return <-answer
	}
	return take(out)
}

func must(kind, session, payload string) map[string]any {
	var reply struct{ Ok map[string]any }
	answer := ask(kind, session, payload)
	if json.Unmarshal([]byte(answer), &reply) != nil || reply.Ok == nil {
		log.Fatal(kind, ": ", answer)
	}
	return reply.Ok
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: kernel ARTIFACT NAME INPUTS...")
	}
	var out C.TeloBuf
	if carrier = C.carrier_open(C.CString(os.Args[1]), &out); carrier == nil {
		log.Fatal("cannot open it as a telo-6 library: ", take(out))
	}
	must("Session.Hello", "", `{"generation":6,"kernel":{"runtime":{"name":"go","version":"1"},"telo":"0.0.0"}}`)
	must("Session.Open", "s", `{"session":"s"}`)
	purl, _ := json.Marshal("pkg:telo/local/dylib#" + os.Args[2])
	handle, _ := json.Marshal(must("Controller.Bind", "s", `{"controller":`+string(purl)+`,"kind":"Go.Example"}`)["controller"])
	must("Controller.Create", "s", `{"controller":`+string(handle)+`,"instance":{"id":"i","ref":{"kind":"Go.Example","name":"example"}},`+
		`"manifest":{},"module":{"name":"Go"},"ownerPrefix":""}`)
	must("Controller.Init", "s", `{"instance":"i"}`)

	answers := make([]string, len(os.Args)-3)
	var calls sync.WaitGroup
	for index, inputs := range os.Args[3:] {
		calls.Add(1)
		go func(index int, inputs string) {
			defer calls.Done()
			answers[index] = ask("Controller.Invoke", "s", `{"context":{"cancellation":{"source":"root"}},"inputs":`+inputs+`,"instance":"i"}`)
		}(index, inputs)
	}
	calls.Wait()
	for _, answer := range answers {
		fmt.Println(answer)
	}
	must("Controller.Destroy", "s", `{"instance":"i"}`)
	if C.carrier_close(carrier, &out) != C.TELO_OK {
		log.Fatal(take(out))
	}
}
