import { nodeHandler } from 'dragoman-mcp/node';
import express from 'express';
import { port, server } from './server.js';

const app = express();
// It answers its own paths and passes the rest on. Behind express.json() it takes the parsed body.
app.use(nodeHandler(server, { legacySse: true }));
app.get('/', (_, res) => res.send('home'));

const listener = app.listen(port, '127.0.0.1', () => console.log(`http://127.0.0.1:${listener.address().port}/mcp`));
