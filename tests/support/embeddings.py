"""An embeddings endpoint on loopback, and a real model to put behind it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MINILM = "Xenova/all-MiniLM-L6-v2"


def load_minilm():
    """A function from a text to its vector. The model comes from Hugging Face, and is cached."""
    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=256)
    encoder = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"), options)

    def embed(text):
        ids = numpy.array([encoder.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        return session.run(None, inputs)[0][0].mean(axis=0).tolist()

    return embed


@contextmanager
def embeddings_server(embed):
    """Gives the base URL, and the list of the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/embeddings"
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            rows = [{"index": index, "embedding": embed(text)} for index, text in enumerate(requests[-1]["input"])]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"object": "list", "data": rows}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
