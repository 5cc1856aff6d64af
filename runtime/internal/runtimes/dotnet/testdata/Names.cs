// Prints the name of each method of some assemblies, as .NET's own reader of metadata has them.
using System;
using System.IO;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;

using var output = new StreamWriter(Console.OpenStandardOutput());
foreach (string path in args) {
    using var image = new PEReader(File.OpenRead(path));
    var metadata = image.GetMetadataReader();
    string Name(TypeDefinition type) => type.IsNested
        ? $"{Name(metadata.GetTypeDefinition(type.GetDeclaringType()))}.{metadata.GetString(type.Name)}"
        : $"{metadata.GetString(type.Namespace)}.{metadata.GetString(type.Name)}".TrimStart('.');
    foreach (var handle in metadata.MethodDefinitions) {
        var method = metadata.GetMethodDefinition(handle);
        output.WriteLine($"{Name(metadata.GetTypeDefinition(method.GetDeclaringType()))}.{metadata.GetString(method.Name)}");
    }
}
