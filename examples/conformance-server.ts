/** The server that the official conformance suite expects, written with the public API alone. */
import { createServer } from 'dragoman-mcp';
import { http } from 'dragoman-mcp/node';
import { skills } from 'dragoman-mcp/skills';
import { addContent } from './conformance/content.js';
import { addQuestions } from './conformance/questions.js';
import { addTasks } from './conformance/tasks.js';

// The suite wants to see a long call's stream closed, and resumed by the client.
const server = createServer({ name: 'dragoman-conformance', version: '1.0.0', limits: { callStreamMs: 1000 } });
addContent(server);
addQuestions(server);
addTasks(server);
server.use(skills(new URL('skills', import.meta.url)));

const { url } = await server.serve(http({ port: Number(process.env.PORT ?? 3000), legacySse: true }));
console.log(`Serving ${url}`);
