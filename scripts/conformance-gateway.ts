/** Serves, on $PORT, a gateway with no prefix in front of the server at $UPSTREAM. */
import { createServer } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { http } from 'dragoman-mcp/node';

const { PORT = '3001', UPSTREAM = 'http://127.0.0.1:3000/mcp' } = process.env;

const behind = upstream({ url: UPSTREAM });
const { state, error } = await behind.ready();
if (state !== 'up') throw new Error(`${UPSTREAM} is not up. ${error}`);

const { url } = await createServer({ name: 'conformance-gateway', version: '1.0.0', limits: { callStreamMs: 1000 } })
  .mount('', behind)
  .serve(http({ port: Number(PORT) }));
console.log(`Serving ${url}`);
