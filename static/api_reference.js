// Starts Swagger UI on the API's schema.

const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", followScheme);
followScheme();

// The page has a heading of its own. And a link inside a route's button is lost on a screen reader.
const components = { InfoContainer: () => null, DeepLink: ({ text }) => text };
// The box that filters the routes would lie outside every landmark.
const wrapComponents = {
  FilterContainer: (Filter, { React }) => (props) => React.createElement("div", { role: "search" }, React.createElement(Filter, props)),
};

const domNode = document.getElementById("swagger-ui");
SwaggerUIBundle({ domNode, url: domNode.dataset.schema, filter: true, plugins: [() => ({ components, wrapComponents })] });
