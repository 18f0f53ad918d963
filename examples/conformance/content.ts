import { setTimeout as sleep } from 'node:timers/promises';
import { audio, embed, image, type Server } from 'dragoman-mcp';
import { z } from 'zod';

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC';
const SILENCE = 'UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==';

const contact = {
  $schema: 'https://json-schema.org/draft/2020-12/schema',
  type: 'object',
  $defs: {
    address: {
      $anchor: 'addressDef',
      type: 'object',
      properties: { street: { type: 'string' }, city: { type: 'string' } },
    },
  },
  properties: {
    name: { type: 'string' },
    address: { $ref: '#/$defs/address' },
    contactMethod: { type: 'string', enum: ['phone', 'email'] },
    phone: { type: 'string' },
    email: { type: 'string' },
  },
  allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
  if: { properties: { contactMethod: { const: 'phone' } }, required: ['contactMethod'] },
  // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
  then: { required: ['phone'] },
  else: { required: ['email'] },
  additionalProperties: false,
};

export function addContent(server: Server): void {
  addTools(server);
  addNotifyingTools(server);
  addResources(server);
  addPrompts(server);
}

function addTools(server: Server): void {
  const region = z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) });
  server
    .tool('test_simple_text', { description: 'Returns text' }, () => 'This is a simple text response for testing.')
    .tool('test_image_content', { description: 'Returns an image' }, () => image(PIXEL, 'image/png'))
    .tool('test_audio_content', { description: 'Returns a sound' }, () => audio(SILENCE, 'audio/wav'))
    .tool('test_embedded_resource', { description: 'Returns a resource' }, () =>
      embed('test://embedded-resource', 'This is an embedded resource content.', { mimeType: 'text/plain' }),
    )
    .tool('test_multiple_content_types', { description: 'Returns three kinds of content' }, () => [
      'Multiple content types test:',
      image(PIXEL, 'image/png'),
      embed('test://mixed-content-resource', '{"test":"data","value":123}', { mimeType: 'application/json' }),
    ])
    .tool('test_error_handling', { description: 'Always fails' }, () => {
      throw new Error('This tool intentionally returns an error for testing');
    })
    .tool('json_schema_2020_12_tool', { description: 'Takes a rich plain schema', input: contact }, (given) => given)
    .tool(
      'test_custom_headers',
      { description: 'Mirrors an argument in a header', input: region },
      ({ region }) => region,
    );
}

function addNotifyingTools(server: Server): void {
  for (const name of ['test_tool_with_logging', 'test_logging_tool']) {
    server.tool(name, { description: 'Logs as it works' }, async (_, ctx) => {
      for (const line of ['Tool execution started', 'Tool processing data', 'Tool execution completed']) {
        ctx.log('info', line);
        await sleep(50);
      }
      return 'Logged.';
    });
  }
  server
    .tool('test_tool_with_progress', { description: 'Reports progress' }, async (_, ctx) => {
      for (const done of [0, 50, 100]) {
        ctx.progress(done, 100);
        await sleep(50);
      }
      return 'Done.';
    })
    .tool('test_reconnection', { description: 'Takes long enough to become a resumable stream' }, async () => {
      // Midway through its second connection: the first opens after a second, and each lasts one.
      await sleep(2500);
      return 'Still here.';
    })
    .tool('test_trigger_tool_change', { description: 'Adds or removes a tool' }, () => {
      if (!server.removeTool('passing')) server.tool('passing', { description: 'Comes and goes' }, () => 'Here.');
      return 'Changed.';
    })
    .tool('test_trigger_prompt_change', { description: 'Adds or removes a prompt' }, () => {
      if (!server.removePrompt('passing')) server.prompt('passing', { description: 'Comes and goes' }, () => 'Here.');
      return 'Changed.';
    });
}

function addResources(server: Server): void {
  server
    .resource(
      'test://static-text',
      { description: 'Some text', mimeType: 'text/plain' },
      () => 'This is the content of the static text resource.',
    )
    .resource('test://static-binary', { description: 'An image', mimeType: 'image/png' }, () =>
      Buffer.from(PIXEL, 'base64'),
    )
    .resource('test://watched-resource', { description: 'Something to subscribe to' }, () => 'Watched.')
    .resource('test://template/{id}/data', { description: 'Data by id' }, ({ id }) => ({
      id,
      templateTest: true,
      data: `Data for ID: ${id}`,
    }));
}

function addPrompts(server: Server): void {
  const two = z.object({
    arg1: z.string().describe('First test argument'),
    arg2: z.string().describe('Second test argument'),
  });
  const places = (typed: string): string[] => ['paris', 'park', 'party'].filter((place) => place.startsWith(typed));
  server
    .prompt('test_simple_prompt', { description: 'Takes nothing' }, () => 'This is a simple prompt for testing.')
    .prompt(
      'test_prompt_with_arguments',
      { description: 'Takes two arguments', input: two, complete: { arg1: places } },
      ({ arg1, arg2 }) => `Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`,
    )
    .prompt(
      'test_prompt_with_embedded_resource',
      { description: 'Carries a resource', input: z.object({ resourceUri: z.string() }) },
      ({ resourceUri }) => [
        embed(resourceUri, 'Embedded resource content for testing.', { mimeType: 'text/plain' }),
        'Please process the embedded resource above.',
      ],
    )
    .prompt('test_prompt_with_image', { description: 'Carries an image' }, () => [
      image(PIXEL, 'image/png'),
      'Please analyze the image above.',
    ]);
}
